#include "kernels/elementwise/arcs.h"

#include "kernels/simd/vector_math.h"

namespace lissom::LISSOM_ISA::arcs {
namespace {

#if LISSOM_FALLBACK

template <float function(float)>
void each(const Block& block) {
  for (int64_t i = 0; i < block.count; ++i)
    static_cast<float*>(block.result)[i] = function(static_cast<const float*>(block.arguments[0])[i]);
}

float arc_sine(float x) { return __builtin_asinf(x); }
float arc_cosine(float x) { return __builtin_acosf(x); }
float arc_tangent(float x) { return __builtin_atanf(x); }

#else

constexpr float right_angle = 1.57079637f;

/// The arc sine of |x| where that is at most a half, and elsewhere half of its arc cosine.
LISSOM_INLINE Floats small_arc(Floats x) {
  const Ints large = abs(x) > 0.5f;
  const Floats square = select(large, fma(abs(x), splat(-0.5f), splat(0.5f)), x * x);
  const Floats root = select(large, sqrt(square), abs(x));
  return fma(root * square,
             polynomial(square, 0.16666752f, 0.074952975f, 0.045470383f, 0.024179487f, 0.04216636f), root);
}

LISSOM_INLINE Floats arc_sine(Floats x) {
  const Floats arc = small_arc(x);
  return copy_sign(select(abs(x) > 0.5f, right_angle - 2.0f * arc, arc), x);
}

LISSOM_INLINE Floats arc_cosine(Floats x) {
  const Floats arc = copy_sign(small_arc(x), x);
  return select(abs(x) > 0.5f, 2.0f * arc + select(x < 0.0f, splat(2 * right_angle), Floats{}),
                right_angle - arc);
}

LISSOM_INLINE Floats arc_tangent(Floats x) {
  const Ints large = abs(x) > 1.0f;
  const Floats slope = select(large, 1.0f / abs(x), abs(x));
  const Floats square = slope * slope;
  const Floats arc = fma(slope * square,
                         polynomial(square, -0.33333153f, 0.19993773f, -0.14211054f, 0.10666002f,
                                    -0.07552209f, 0.043211795f, -0.016367884f, 0.0029206807f),
                         slope);
  return copy_sign(select(large, right_angle - arc, arc), x);
}

template <Floats function(Floats)>
void each(const Block& block) {
  auto* const y = static_cast<float*>(block.result);
  const auto* const x = static_cast<const float*>(block.arguments[0]);
  for (int64_t i = 0, count = block.count; i < count; i += lanes)
    store_up_to(y + i, function(load_up_to(x + i, count - i)), count - i);
}

#endif

}  // namespace
}  // namespace lissom::LISSOM_ISA::arcs

template <>
const lissom::ArcKernels& lissom::compiled_kernels<lissom::ArcKernels, lissom::Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA::arcs;
  static constexpr ArcKernels loops = {each<arc_sine>, each<arc_cosine>, each<arc_tangent>};
  return loops;
}
