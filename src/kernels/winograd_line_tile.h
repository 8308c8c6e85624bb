// The transforms of Winograd's F(4, 5): 4 outputs along a line from 8 inputs in 8 products, where a direct
// convolution takes 20. Vectors run along the channels.
#pragma once

#include <cstdint>

#include "kernels/winograd_tile.h"

namespace lissom {

inline constexpr int line_tile_taps = 5;
inline constexpr int line_tile_points = 8;

/// As WinogradKernels, for tiles of one line. A target's first `winograd_outputs` entries are used.
struct WinogradLineKernels {
  /// From the first `tap_count` of five taps [tap][count]. The others are zero.
  void (*transform_filters)(float* points, int64_t stride, const float* taps, int64_t tap_count,
                            int64_t count);
  void (*transform_input)(float* points, int64_t stride, const float* const* pixels, int64_t count);
  void (*transform_output)(const WinogradTarget& target, int64_t first, const float* points, int64_t stride,
                           int64_t count, const Epilogue& epilogue);
};

}  // namespace lissom
