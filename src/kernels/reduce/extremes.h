// The position of the largest or the smallest element of each line.
#pragma once

#include <cstdint>

#include "lissom/element_type.h"

namespace lissom {

/// No number beats a NaN at the start of a line, and a later NaN beats none.
struct ExtremeSearch {
  int64_t* positions;
  const void* source;
  int64_t lines;
  int64_t length;  // at least 1
  /// Between the elements of a line. If it is 1, the lines follow each other, and otherwise their starts do.
  int64_t step;
  bool largest;
  bool last;  // of equal extremes
};

using ExtremeFinder = void (*)(const ExtremeSearch&);

struct ExtremeKernels {
  /// For lines of fewer than 2^31 elements.
  ExtremeFinder floats;
};

/// For f32, f64, i64 or u64.
ExtremeFinder extreme_finder(ElementType type, int64_t length);

}  // namespace lissom
