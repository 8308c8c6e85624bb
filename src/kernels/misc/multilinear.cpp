#include "kernels/misc/multilinear.h"

#include <algorithm>
#include <type_traits>

namespace lissom {
namespace {

template <class T, class Sum, int corners>
void interpolate(void* target, const void* source, const MultilinearLine& given) {
  const MultilinearLine line = given;  // which no byte written can alias
  T* out = static_cast<T*>(target);
  for (int64_t x = 0; x < line.pixels; ++x) {
    const T* pixels[corners];
    Sum weights[corners];
#pragma GCC unroll 8
    for (int i = 0; i < corners; ++i) {
      pixels[i] =
          static_cast<const T*>(source) + line.columns[x].offsets[i % 2] + line.row.offsets[i / 2 % 2];
      float weight = line.columns[x].weights[i % 2] * line.row.weights[i / 2 % 2];
      if constexpr (corners == 8) {
        pixels[i] += line.plane.offsets[i / 4];
        weight *= line.plane.weights[i / 4];
      }
      weights[i] = static_cast<Sum>(weight);
    }
    for (int64_t c = 0; c < line.channels; ++c) {
      Sum sum = weights[0] * static_cast<Sum>(pixels[0][c]);
#pragma GCC unroll 8
      for (int i = 1; i < corners; ++i) sum += weights[i] * static_cast<Sum>(pixels[i][c]);
      if constexpr (std::is_integral_v<Sum>) sum /= fixed_weight_one * fixed_weight_one;
      if constexpr (sizeof(T) == 4) sum = std::clamp(sum, -0x1p31f, 0x1.fffffep30f);
      *out++ = static_cast<T>(sum);
    }
  }
}

template <class T>
MultilinearKernel kernel_for(int axes, bool has_fixed_weights) {
  if constexpr (sizeof(T) == 1) {
    if (has_fixed_weights) return interpolate<T, int32_t, 4>;
  }
  return axes == 2 ? interpolate<T, float, 4> : interpolate<T, float, 8>;
}

}  // namespace

MultilinearKernel multilinear_kernel(ElementType type, int axes, bool has_fixed_weights) {
  const auto choose = type == ElementType::u8   ? kernel_for<uint8_t>
                      : type == ElementType::i8 ? kernel_for<int8_t>
                                                : kernel_for<int32_t>;
  return choose(axes, has_fixed_weights);
}

}  // namespace lissom
