// Bilinear and trilinear interpolation of integers. The result is truncated, so its value depends on the
// rounding of each product and sum: their order here is ONNX Runtime's.
#pragma once

#include <cstdint>

#include "lissom/element_type.h"

namespace lissom {

/// The two positions that an output position lies between, along one axis.
struct Neighbours {
  int64_t offsets[2];
  float weights[2];
};

/// Fixed-point weights are whole numbers, of which this one stands for 1.
inline constexpr int32_t fixed_weight_one = 1 << 10;

struct MultilinearLine {
  /// For each of the line's pixels.
  const Neighbours* columns;
  int64_t pixels;
  int64_t channels;
  /// For the whole line, along the second and perhaps the third axis.
  Neighbours row, plane;
};

using MultilinearKernel = void (*)(void* target, const void* source, const MultilinearLine& line);

/// For int8, uint8 or int32 and two or three axes. Fixed-point weights need bytes and two axes.
MultilinearKernel multilinear_kernel(ElementType type, int axes, bool has_fixed_weights);

}  // namespace lissom
