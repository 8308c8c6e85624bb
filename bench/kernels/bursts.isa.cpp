#include "bursts.h"

#include "kernels/simd/byte_dots.h"
#include "kernels/simd/dispatch.h"

namespace lissom::LISSOM_ISA {
namespace {

/// Independent sums, enough to hide the latency of each.
constexpr int chains = register_count == 32 ? 24 : 12;

/// Makes the compiler compute a vector, and forget what it knows of it.
template <class Vector>
LISSOM_INLINE void hide(Vector& x) {
#if defined(__x86_64__)
  __asm__ volatile("" : "+v"(x));
#elif defined(__aarch64__)
  __asm__ volatile("" : "+w"(x));
#else
  __asm__ volatile("" : "+m"(x));
#endif
}

template <class Vector, class Step>
LISSOM_INLINE void repeat(int64_t iterations, Step step) {
  Vector sums[chains], a{}, b{};
  for_tile<chains, 1>([&](int i, int) { hide(sums[i] = Vector{}); });
  hide(b);
  for (; iterations > 0; --iterations) {
    for_tile<chains, 1>([&](int i, int) {
      hide(a);
      sums[i] = step(sums[i], a, b);
    });
  }
  for_tile<chains, 1>([&](int i, int) { hide(sums[i]); });
}

[[gnu::flatten]] double repeat_fma(int64_t iterations) {
  repeat<Floats>(iterations, [](Floats sum, Floats a, Floats b) { return fma(a, b, sum); });
  return 2.0 * chains * lanes * static_cast<double>(iterations);
}

/// Where it is composed, by the shortest sequence for one step, which on x86 is exact only for small weights.
template <DotMethod dot>
[[gnu::flatten]] double repeat_dots(int64_t iterations) {
  repeat<Bits>(iterations, [](Bits sum, Bits a, Bits b) {
    return dot == DotMethod::composed && has_pair_sums ? add_shorts(sum, pair_sums(a, b))
                                                       : add_dots<dot>(sum, a, b);
  });
  return 8.0 * chains * lanes * static_cast<double>(iterations);
}

double read_all(const std::byte* source, int64_t bytes) {
  Bits all{};
  for (int64_t at = 0; at < bytes; at += 4 * vector_bytes)
    for_tile<4, 1>([&](int i, int) { all ^= load_bits(source + at + i * vector_bytes); });
  hide(all);
  return static_cast<double>(bytes);
}

double copy_all(std::byte* target, const std::byte* source, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += 4 * vector_bytes) {
    for_tile<4, 1>([&](int i, int) {
      Bits x = load_bits(source + at + i * vector_bytes);
      hide(x);
      store_bits(target + at + i * vector_bytes, x);
    });
  }
  return 2 * static_cast<double>(bytes);
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const BurstKernels& compiled_kernels<BurstKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr BurstKernels table = {repeat_fma,
                                         repeat_dots<DotMethod::composed>,
                                         repeat_dots<DotMethod::native>,
                                         native_dot_feature,
                                         read_all,
                                         copy_all};
  return table;
}

}  // namespace lissom
