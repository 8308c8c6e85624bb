// Resizing along one axis: where each output position falls in the input, and what it takes from there.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/image/interpolation.h"

namespace lissom {

/// The attributes of Resize, or what Upsample and the first Resize did without them.
struct ResizeSettings {
  enum class Transform {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_half_pixel_for_nn,
    tf_crop_and_resize,
  };
  /// `legacy` rounds down when enlarging, and up when shrinking.
  enum class Rounding { round_prefer_floor, round_prefer_ceil, floor, ceil, legacy };

  explicit ResizeSettings(const Node& node);

  Interpolation interpolation;
  Transform transform = Transform::asymmetric;
  Rounding rounding = Rounding::legacy;
  double cubic_coefficient = 0;
  bool exclude_outside = false;
  bool antialias = false;
};

struct ResizeAxis {
  /// The input coordinate of an output position.
  double coordinate(int64_t position, const ResizeSettings& settings) const;
  /// The same in ONNX Runtime's f32 arithmetic.
  double rounded_coordinate(int64_t position, const ResizeSettings& settings) const;
  float rounded_scale() const;
  bool changes(const ResizeSettings& settings) const;

  /// The input position nearest to each output position.
  std::vector<int64_t> nearest_positions(const ResizeSettings& settings) const;
  /// Equally many taps for each output position, into an input whose positions lie `stride` apart.
  /// Unless they are to be precise, their coordinates are the rounded ones.
  std::vector<Sample> taps(const ResizeSettings& settings, int64_t stride, bool precise) const;

  int64_t input_size = 0;
  int64_t output_size = 0;
  // The scale is a fraction, so that one which follows from sizes is exact.
  double scale_numerator = 1;
  double scale_denominator = 1;
  double roi_start = 0;
  double roi_end = 1;
};

}  // namespace lissom
