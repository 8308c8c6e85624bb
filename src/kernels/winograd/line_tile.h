// The transforms of Winograd's F(4, 5) and F(6, 3): 4 or 6 outputs along a line from 8 inputs in 8 products,
// where a direct convolution takes 20 or 18. Vectors run along the channels.
#pragma once

#include <cstdint>

#include "kernels/winograd/tile.h"

namespace lissom {

inline constexpr int line_tile_points = 8;
/// How many taps a tile of so many outputs can take. With fewer, its last point is zero.
constexpr int64_t line_tile_taps(int64_t outputs) { return line_tile_points + 1 - outputs; }

/// As WinogradKernels, for tiles of one line. `outputs` is 4 or 6, and a target has that many entries.
struct WinogradLineKernels {
  /// Makes the first `point_count` points from `tap_count` taps, which lie `tap_stride` floats apart.
  void (*transform_filters)(float* points, int64_t stride, int64_t point_count, const float* taps,
                            int64_t tap_stride, int64_t tap_count, int64_t outputs, int64_t count);
  /// The inverse, but for rounding.
  void (*restore_filters)(const float* points, int64_t stride, int64_t point_count, float* taps,
                          int64_t tap_stride, int64_t tap_count, int64_t count);
  /// The floor holds for filters of two taps or more.
  TileLevels (*transform_input)(float* points, int64_t stride, int64_t point_count,
                                const float* const* pixels, const float* gains, int64_t count);
  void (*transform_output)(const WinogradTarget& target, int64_t first, const float* points, int64_t stride,
                           int64_t point_count, int64_t outputs, int64_t count, const Epilogue& epilogue);
};

}  // namespace lissom
