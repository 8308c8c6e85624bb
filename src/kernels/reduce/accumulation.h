// Combining rows element by element, for cumulative sums and for scatters with a reduction.
#pragma once

#include <cstdint>

#include "kernels/reduce/reduction.h"
#include "lissom/element_type.h"

namespace lissom {

/// Row i + 1 of `totals` becomes its row i combined with row i of `terms`, for each i below `rows`.
struct RunningRows {
  void* totals;
  const void* terms;
  int64_t rows;
  int64_t columns;
  int64_t stride;  // between the rows of both, in elements; it may be negative
};

using RunningKernel = void (*)(const RunningRows&);

/// For sums and products of f32, f64 and integers of 4 or 8 bytes, which wrap around.
template <Reduction reduction>
RunningKernel running_kernel(ElementType type);

/// Element j of row i is combined into `array[indices[i] * index_stride + j * step]`, row after row. A
/// negative index counts from `extent`.
struct ScatteredRows {
  void* array;
  const void* rows;  // dense
  const int64_t* indices;
  int64_t count;
  int64_t extent;
  int64_t length;
  int64_t index_stride;
  int64_t step = 1;
};

/// Stops at the first index that is out of range, and returns the number of rows done.
using ScatterKernel = int64_t (*)(const ScatteredRows&);

/// Null if there is none.
ScatterKernel scatter_kernel(ElementType type, Reduction reduction);

}  // namespace lissom
