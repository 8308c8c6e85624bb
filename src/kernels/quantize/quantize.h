// Between f32 and 8-bit integers.
#pragma once

#include <cstdint>

#include "kernels/elementwise/block.h"

namespace lissom {

struct ValueRange {
  float low = 0;
  float high = 0;
};

struct QuantizeKernels {
  /// saturate(round(x / scale) + zero point), from three blocks of f32 to i8 or u8.
  BlockFunction quantize;
  /// (x - zero point) * scale, from a block of i8 or u8 and then the scales and the zero points in f32.
  BlockFunction dequantize;
  /// The same from one block, with the settings' alpha as the scale and their beta as the zero point.
  BlockFunction quantize_evenly;
  BlockFunction dequantize_evenly;
  /// Widens a range to hold 0 and all the values but NaN.
  void (*extend_range)(ValueRange& range, const float* source, int64_t count);
};

}  // namespace lissom
