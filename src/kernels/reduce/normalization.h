// Layer and RMS normalisation of dense f32 rows.
#pragma once

#include <cstdint>

#include "kernels/simd/dispatch.h"

namespace lissom {

/// target = (source - mean) / sqrt(variance + epsilon) * scale + bias, for each row. The target may be
/// the source, and the other pointers may be null.
struct NormalizationTile {
  float* target;
  const float* source;
  int64_t rows;
  int64_t columns;
  float epsilon;
  bool centered = true;  // or else the mean counts as 0

  // One element per column.
  const float* scale = nullptr;
  const float* bias = nullptr;

  // One result per row.
  float* means = nullptr;
  float* inverse_deviations = nullptr;
};

struct NormalizationKernels {
  void (*each_row)(const NormalizationTile&);
};

}  // namespace lissom
