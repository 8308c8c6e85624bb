// Products of a vector with an f32 matrix that is used too briefly to be worth packing.
#pragma once

#include <cstdint>

#include "kernels/simd/dispatch.h"

namespace lissom {

/// The elements of a row are consecutive.
struct MatrixRows {
  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

struct GemvKernels {
  /// out[i] = the sum over j of matrix[i][j] * vector[j].
  void (*dot_rows)(float* out, const float* vector, const MatrixRows& matrix);
  /// out[j] = the sum over i of weights[i] * matrix[i][j], going on from out[j] if `resume`.
  void (*sum_rows)(float* out, const float* weights, const MatrixRows& matrix, bool resume);
  /// out = a * x + b * y. `out` may be either of them.
  void (*combine)(float* out, float a, const float* x, float b, const float* y, int64_t count);
  /// Turns the pairs (x[i], x[pairs + i]) by the angles with these cosines and sines.
  void (*rotate)(float* out, const float* x, const float* cosines, const float* sines, int64_t pairs);
};

}  // namespace lissom
