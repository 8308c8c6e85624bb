// Softmax of an f32 tile along either of its axes.
#pragma once

#include <cstdint>

#include "kernels/simd/dispatch.h"

namespace lissom {

/// The target may be the source. A line that holds NaN or +infinity, or only -infinity, gives NaN.
struct SoftmaxTile {
  float* target;
  const float* source;
  int64_t rows;
  int64_t columns;
  int64_t stride;  // between rows of both, in elements
  bool logarithm = false;
};

struct SoftmaxKernels {
  void (*each_row)(const SoftmaxTile&);
  void (*each_column)(const SoftmaxTile&);
};

}  // namespace lissom
