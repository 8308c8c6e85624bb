// Rows of features against support vectors, for the kernels of support vector machines.
#pragma once

#include <cstdint>

namespace lissom {

/// The vectors lie in panels, each with one row of `panel_width` elements for each feature.
struct RowProducts {
  float* results;  // [rows][panel_count * panel_width]
  const float* features;
  int64_t rows, length;
  const float* panels;
  int64_t panel_count;
  /// A result is its sum * scale + shift.
  float scale, shift;
};

struct RowProductKernels {
  int panel_width;
  void (*dots)(const RowProducts&);
  /// From the differences, which stays accurate far from the origin.
  void (*squared_distances)(const RowProducts&);
  /// In place, on whole panels. The exponent is positive.
  void (*raise)(float* values, int64_t count, int exponent);
  /// In f64, since its terms tend to cancel.
  double (*weighted_sum)(const float* values, const float* weights, int64_t count);
};

}  // namespace lissom
