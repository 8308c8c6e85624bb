// Pooling one channel of an f32 image, with vectors along a line: first down the window, then across it.
#pragma once

#include <cstdint>

namespace lissom {

/// Kernels read `columns` and `divisors` for up to this many pixels after the last.
inline constexpr int64_t plane_line_slack = 16;

struct PlaneLine {
  float* out;
  int64_t pixels;
  /// The lines of the input that the windows cover, of which there is at least one.
  const float* const* rows;
  int64_t row_count;
  int64_t width;
  /// What the windows slide over. The rows are pooled into it from `pad_begin` on. All else must hold the
  /// pool's identity already.
  float* columns;
  int64_t pad_begin, kernel, stride, dilation;
  /// Null for a maximum. Pixel x of an average is divided by `divisor * divisors[x]`.
  const float* divisors;
  float divisor;
};

struct PlaneLineKernels {
  void (*pool)(const PlaneLine&);
};

}  // namespace lissom
