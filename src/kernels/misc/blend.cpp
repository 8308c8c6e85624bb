#include "kernels/misc/blend.h"

#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

void blend_doubles(void* target, const void* source, const Sample* taps, int64_t count, int64_t taps_each,
                   int64_t width) {
  auto* y = static_cast<double*>(target);
  const auto* x = static_cast<const double*>(source);
  for (int64_t pixel = 0; pixel < count; ++pixel, taps += taps_each) {
    for (int64_t i = 0; i < width; ++i) {
      double sum = 0;
      for (int64_t t = 0; t < taps_each; ++t) sum += taps[t].weight * x[taps[t].offset + i];
      *y++ = sum;
    }
  }
}

}  // namespace

Blend blend_kernel(ElementType type) {
  return type == ElementType::f32 ? kernels<BlendKernels>().floats : blend_doubles;
}

}  // namespace lissom
