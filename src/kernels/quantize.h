// Between f32 and 8-bit integers.
#pragma once

#include <cstdint>

#include "kernels/block.h"

namespace lissom {

struct ValueRange {
  float low = 0;
  float high = 0;
};

struct QuantizeKernels {
  /// saturate(round(x / scale) + zero), from three blocks of f32 to i8 or u8.
  BlockFunction quantize;
  /// (x - zero) * scale, from a block of i8 or u8 and then the scales and the zeros in f32.
  BlockFunction dequantize;
  /// As `quantize`, to u8 with one scale and one zero.
  void (*quantize_evenly)(uint8_t* target, const float* source, int64_t count, float scale, float zero);
  /// Widens a range to hold 0 and all the values but NaN.
  void (*extend_range)(ValueRange& range, const float* source, int64_t count);
};

}  // namespace lissom
