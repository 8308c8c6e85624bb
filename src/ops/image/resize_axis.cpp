#include "ops/image/resize_axis.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/memory/allocation.h"
#include "ops/core/attributes/choice.h"

namespace lissom {
namespace {

using Transform = ResizeSettings::Transform;
using Rounding = ResizeSettings::Rounding;

}  // namespace

ResizeSettings::ResizeSettings(const Node& node) : interpolation(interpolation_of(node)) {
  if (!node.has("nearest_mode")) return;
  transform = choice<Transform>(node, "coordinate_transformation_mode",
                                "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                                "tf_half_pixel_for_nn tf_crop_and_resize");
  if (interpolation == Interpolation::nearest) {
    rounding = choice<Rounding>(node, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
  }
  cubic_coefficient = node.real("cubic_coeff_a");
  exclude_outside = node.integer("exclude_outside") != 0;
  antialias = node.has("antialias") && node.integer("antialias") != 0;
}

double ResizeAxis::coordinate(int64_t position, const ResizeSettings& settings) const {
  const auto x = static_cast<double>(position);
  const auto inputs = static_cast<double>(input_size), outputs = static_cast<double>(output_size);
  const auto unscaled = [&](double resized) { return resized * scale_denominator / scale_numerator; };
  switch (settings.transform) {
    case Transform::half_pixel: return unscaled(x + 0.5) - 0.5;
    case Transform::half_pixel_symmetric: return inputs / 2 + unscaled(x + 0.5 - outputs / 2) - 0.5;
    case Transform::pytorch_half_pixel: return output_size > 1 ? unscaled(x + 0.5) - 0.5 : 0;
    case Transform::align_corners: return output_size > 1 ? x * (inputs - 1) / (outputs - 1) : 0;
    case Transform::asymmetric: return unscaled(x);
    case Transform::tf_half_pixel_for_nn: return unscaled(x + 0.5);
    case Transform::tf_crop_and_resize: break;
  }
  if (output_size == 1) return (roi_start + roi_end) / 2 * (inputs - 1);
  const double along = x / (outputs - 1);  // in this form both ends are exact
  return (roi_start * (1 - along) + roi_end * along) * (inputs - 1);
}

double ResizeAxis::rounded_coordinate(int64_t position, const ResizeSettings& settings) const {
  constexpr int64_t most_halves_in_f32 = 1 << 23;
  if (!changes(settings)) return static_cast<double>(position);
  if (std::max(input_size, output_size) > most_halves_in_f32) return coordinate(position, settings);
  const auto x = static_cast<float>(position);
  const auto inputs = static_cast<float>(input_size), outputs = static_cast<float>(output_size);
  const float scale = rounded_scale();
  switch (settings.transform) {
    case Transform::half_pixel: return (x + 0.5f) / scale - 0.5f;
    case Transform::half_pixel_symmetric: {
      const double offset = inputs / 2 * (1 - outputs / (scale * inputs));
      return static_cast<float>(offset + double{x + 0.5f} / double{scale} - 0.5);
    }
    case Transform::pytorch_half_pixel: return output_size > 1 ? (x + 0.5f) / scale - 0.5f : 0;
    case Transform::align_corners: return output_size > 1 ? x * (inputs - 1) / (outputs - 1) : 0;
    case Transform::asymmetric: return x / scale;
    case Transform::tf_half_pixel_for_nn: return (x + 0.5f) / scale;
    case Transform::tf_crop_and_resize: break;
  }
  const auto start = static_cast<float>(roi_start), end = static_cast<float>(roi_end);
  if (output_size == 1) return (start + end) / 2 * (inputs - 1);
  return start * (inputs - 1) + x * (end - start) * (inputs - 1) / (outputs - 1);
}

float ResizeAxis::rounded_scale() const {
  return static_cast<float>(scale_numerator) / static_cast<float>(scale_denominator);
}

bool ResizeAxis::changes(const ResizeSettings& settings) const {
  if (input_size != output_size) return true;
  if (settings.transform == Transform::tf_crop_and_resize) return roi_start != 0 || roi_end != 1;
  return scale_numerator != scale_denominator && !settings.antialias;
}

std::vector<int64_t> ResizeAxis::nearest_positions(const ResizeSettings& settings) const {
  constexpr double tie_width = 1e-6;  // ONNX Runtime's
  Rounding rounding = settings.rounding;
  if (rounding == Rounding::legacy) {
    rounding = scale_numerator < scale_denominator ? Rounding::ceil : Rounding::floor;
  }
  require_memory(checked_multiply(output_size, sizeof(int64_t)));
  std::vector<int64_t> positions(static_cast<size_t>(output_size));
  for (int64_t i = 0; i < output_size; ++i) {
    const double x = limited(rounded_coordinate(i, settings), 0, static_cast<double>(input_size - 1));
    const auto below = static_cast<int64_t>(x);
    const double fraction = x - static_cast<double>(below);
    const bool up = rounding == Rounding::round_prefer_floor  ? fraction > 0.5 + tie_width
                    : rounding == Rounding::round_prefer_ceil ? fraction >= 0.5 - tie_width
                                                              : rounding == Rounding::ceil && fraction > 0;
    positions[i] = below + up;
  }
  return positions;
}

std::vector<Sample> ResizeAxis::taps(const ResizeSettings& settings, int64_t stride, bool precise) const {
  const bool cubic = settings.interpolation == Interpolation::cubic;
  const double squeeze = settings.antialias ? std::min(1.0, scale_numerator / scale_denominator) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((cubic ? 2 : 1) / squeeze));
  const int64_t count = element_count(Shape{output_size, 2, reach});
  require_memory(count * int64_t{sizeof(Sample)});
  std::vector<Sample> all(static_cast<size_t>(count));
  Sample* next = all.data();
  for (int64_t i = 0; i < output_size; ++i) {
    const double x = limited(precise ? coordinate(i, settings) : rounded_coordinate(i, settings), -1,
                             static_cast<double>(input_size));
    int64_t position = static_cast<int64_t>(std::floor(x)) - reach + 1;
    const std::span<Sample> own(next, static_cast<size_t>(2 * reach));
    double sum = 0;
    for (Sample& tap : own) {
      const int64_t inside = std::clamp<int64_t>(position, 0, input_size - 1);
      const double distance = std::abs(static_cast<double>(position) - x) * squeeze;
      tap = {inside * stride,
             cubic ? cubic_weight(distance, settings.cubic_coefficient) : std::max(1 - distance, 0.0)};
      if (settings.exclude_outside && inside != position) tap.weight = 0;
      sum += tap.weight;
      ++position;
    }
    for (Sample& tap : own) tap.weight /= sum == 0 ? 1 : sum;
    next += own.size();
  }
  return all;
}

}  // namespace lissom
