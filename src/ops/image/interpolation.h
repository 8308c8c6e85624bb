// What the operators that sample an image between its pixels share.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/misc/blend.h"
#include "ops/core/binding.h"

namespace lissom {

enum class Interpolation { nearest, linear, cubic };

/// The attribute "mode", which some opsets spell "bilinear" and "bicubic".
Interpolation interpolation_of(const Node& node);

/// The weight that Keys' cubic filter with the coefficient `a` gives a sample at this distance.
template <class Real>
Real cubic_weight(Real distance, Real a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/// As std::clamp, but a NaN becomes `lowest`: so a coordinate can safely become an integer.
inline double limited(double x, double lowest, double highest) {
  return x > lowest ? std::min(x, highest) : lowest;
}

/// The type in which elements are interpolated: f32, f64, or a complex type.
ElementType blended_type(ElementType type);

/// Blends pixels of some number of elements of a blended type.
struct PixelBlender {
  PixelBlender(ElementType type, int64_t elements);

  /// Writes one pixel.
  void operator()(std::byte* target, const std::byte* source, std::span<const Sample> taps) const {
    blend(target, source, taps.data(), 1, std::ssize(taps), width);
  }

  Blend blend;
  int64_t width;  // in real numbers, the unit of a tap's offset
  int64_t bytes;
};

/// The taps of one sample of an image: the product of its taps along each axis, from the outermost on.
class TapProduct {
 public:
  /// Starts a sample, whose weights add up to `weight`.
  void start(double weight = 1) { taps_.assign(1, {0, weight}); }
  /// The offsets are positions along an axis of `size`.
  void add_axis(std::span<const Sample> along, int64_t size);
  /// Ends the sample, and scales its offsets by the distance between pixels.
  std::span<const Sample> finish(int64_t pixel_stride);

 private:
  std::vector<Sample> taps_;
};

}  // namespace lissom
