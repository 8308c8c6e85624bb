// Sampling an f32 image at arbitrary points, a vector of points at a time.
#pragma once

#include <cstdint>

namespace lissom {

enum class GridPadding { zeros, border, reflection };

/// Positions are reckoned in f32, and offsets within a channel in 32 bits.
inline constexpr int64_t longest_sampled_axis = 1 << 20;

/// A pixel whose weight is 0 is not used, so it may be infinite.
struct GridSampler {
  int axes;                      // up to 3
  int32_t sizes[3], strides[3];  // from the innermost axis on, like a point's coordinates
  int taps;  // along each axis: 1 for the nearest pixel, 2 for linear and 4 for cubic weights
  GridPadding padding;
  bool align_corners;
  int64_t channels;
  /// If so, the channels of a pixel are consecutive in the image and in the result.
  bool channels_last;
  /// Otherwise they lie this far apart, and the result's points are consecutive.
  int64_t image_channel_stride, out_channel_stride;
};

struct GridSampleKernels {
  void (*sample)(const GridSampler&, float* out, const float* image, const float* points, int64_t count);
  /// The fewest channels that `channels_last` takes.
  int lanes;
};

}  // namespace lissom
