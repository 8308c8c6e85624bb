// Reductions of an f32 tile along either of its axes.
#pragma once

#include <cstdint>

#include "kernels/simd/dispatch.h"

namespace lissom {

/// `max` and `min` keep NaN, and give an infinity for no elements.
enum class Reduction : uint8_t { sum, product, max, min };

struct ReductionTile {
  void* target;  // dense
  const void* source;
  int64_t rows;
  int64_t columns;
  int64_t stride;     // between rows, in elements
  float divisor = 1;  // of each result
};

using ReductionFunction = void (*)(const ReductionTile&);

/// Both are indexed by Reduction. A result does not depend on which others are computed with it.
struct ReductionKernels {
  /// One result per row.
  ReductionFunction each_row[4];
  /// One result per column, from at least one row.
  ReductionFunction each_column[4];
};

}  // namespace lissom
