// How the rows of A lie in memory, worked out once for all the tasks of a GEMM.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/gemm/shape.h"

namespace lissom {

/// Taps that are neighbours in memory, and so make one copy where all of them exist.
struct TapRun {
  size_t first, count;
  int64_t begin, end;  // along a line
};

struct RowLayout {
  /// See Blocking::reads_in_place.
  RowLayout(const GemmShape& shape, bool reads_in_place);

  /// Whether the rows have one tap and no padding, and lie `a_steps[3]` apart.
  bool is_even;

  // For rows that are read in place.
  /// The row of zeros that padding points to. Empty if there is no padding.
  std::vector<float> padding;
  /// The offsets of the taps that are first to read their rows, and so worth prefetching.
  SmallVector<int64_t, 2> leading_offsets;

  /// For rows that are gathered, unless they are even.
  std::vector<TapRun> runs;
};

}  // namespace lissom
