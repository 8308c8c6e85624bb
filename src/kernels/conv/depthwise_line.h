// The inner loops of depthwise convolution and pooling, which make a line of channels-last pixels.
#pragma once

#include <cstdint>

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/row_grid.h"

namespace lissom {

enum class DepthwiseKind : uint8_t { weighted_sum, maximum, average };

/// Kernels read the addresses for a whole multiple of this many pixels.
inline constexpr int depthwise_block = 8;

/// Pixel x combines the inputs at `table[row][x * stride + i]`, for all rows and each i below the span.
/// The span and the stride belong to the kernel, which loads an input once for all pixels that share it.
struct DepthwiseLine {
  int64_t pixels;
  int64_t channels;
  const Address* table;
  int64_t table_rows;
  int64_t table_width;
  float* out;  // [pixels][channels]
  /// The bytes from an input to the one that the next line reads in its place, or 0 for no prefetching.
  Address lookahead;

  // Of a weighted sum.
  const float* weights;  // [table_rows][span][channels]
  const Epilogue* epilogue;
  const float* residual;  // may be null
  int64_t residual_stride;

  // Of an average: pixel x is divided by `divisor * divisors[x]`.
  float divisor;
  const float* divisors;
};

using DepthwiseKernel = void (*)(const DepthwiseLine&);

struct DepthwiseKernels {
  /// Null if there is none, but there always is one for a span and a stride of 1.
  DepthwiseKernel (*find)(DepthwiseKind kind, int64_t span, int64_t stride, int64_t channels);
};

}  // namespace lissom
