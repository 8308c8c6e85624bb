// The transforms of Winograd's F(4x4, 3x3): a tile of 4 x 4 outputs from 6 x 6 inputs in 36 products,
// where a direct convolution takes 144. Vectors run along the channels.
#pragma once

#include <cstdint>

#include "kernels/gemm/epilogue.h"
#include "kernels/winograd/level.h"

namespace lissom {

inline constexpr int winograd_outputs = 4;  // along each axis of a tile
inline constexpr int winograd_inputs = 6;
inline constexpr int winograd_points = winograd_inputs * winograd_inputs;

/// Where a tile's pixels go, in row-major order.
struct WinogradTarget {
  float* out[winograd_outputs * winograd_outputs];             // null outside the image
  const float* residual[winograd_outputs * winograd_outputs];  // if `has_residual`, and inside the image
  bool has_residual;
};

/// Each transformed array is [winograd_points][count], with its points `stride` floats apart.
struct WinogradKernels {
  /// From the nine taps [9][count].
  void (*transform_filters)(float* points, int64_t stride, const float* taps, int64_t count);
  /// The inverse, but for rounding, from points that lie `count` apart.
  void (*restore_filters)(float* taps, const float* points, int64_t count);
  /// From the tile's 36 input pixels. `points` is writable, and `gains` readable, up to whole vectors.
  TileLevels (*transform_input)(float* points, int64_t stride, const float* const* pixels, const float* gains,
                                int64_t count);
  /// To the channels from `first` on, with the epilogue but for an activation that is no clamp.
  /// `points` is readable up to whole vectors.
  void (*transform_output)(const WinogradTarget& target, int64_t first, const float* points, int64_t stride,
                           int64_t count, const Epilogue& epilogue);
};

}  // namespace lissom
