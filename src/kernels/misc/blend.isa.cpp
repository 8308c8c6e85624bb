#include "kernels/misc/blend.h"

#include "kernels/simd/dispatch.h"
#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

/// `fixed_taps` is 0 for any number.
template <int fixed_taps>
void blend_pixels(float* y, const float* x, const Sample* taps, int64_t count, int64_t taps_each,
                  int64_t width) {
  if (fixed_taps) taps_each = fixed_taps;
  if (width == 1) {
    for (int64_t pixel = 0; pixel < count; ++pixel, taps += taps_each) {
      float sum = 0;
#pragma GCC unroll 2
      for (int64_t t = 0; t < taps_each; ++t) sum += static_cast<float>(taps[t].weight) * x[taps[t].offset];
      y[pixel] = sum;
    }
    return;
  }
  for (int64_t pixel = 0; pixel < count; ++pixel, taps += taps_each, y += width) {
    const auto blend_lanes = [&](int64_t first, int64_t length) __attribute__((always_inline)) {
      Floats sum{};
#pragma GCC unroll 2
      for (int64_t t = 0; t < taps_each; ++t) {
        sum = fma(splat(static_cast<float>(taps[t].weight)), load_up_to(x + taps[t].offset + first, length),
                  sum);
      }
      store_up_to(y + first, sum, length);
    };
    int64_t first = 0;
    for (; first + lanes <= width; first += lanes) blend_lanes(first, lanes);
    if (first < width) blend_lanes(first, width - first);
  }
}

void blend(void* target, const void* source, const Sample* taps, int64_t count, int64_t taps_each,
           int64_t width) {
  (taps_each == 2 ? blend_pixels<2> : blend_pixels<0>)(static_cast<float*>(target),
                                                       static_cast<const float*>(source), taps, count,
                                                       taps_each, width);
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const BlendKernels& compiled_kernels<BlendKernels, Isa::LISSOM_ISA>() {
  static constexpr BlendKernels table = {.floats = LISSOM_ISA::blend};
  return table;
}

}  // namespace lissom
