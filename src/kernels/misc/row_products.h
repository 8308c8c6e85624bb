// One vector against each row of a matrix, for the kernels of support vector machines.
#pragma once

#include <cstdint>

namespace lissom {

struct RowProductKernels {
  using Kernel = void (*)(double* results, const float* vector, const float* rows, int64_t count,
                          int64_t length);

  Kernel dots;
  /// From the differences, which stays accurate far from the origin.
  Kernel squared_distances;
};

}  // namespace lissom
