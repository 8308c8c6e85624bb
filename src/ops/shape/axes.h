// Lists of axes whose order matters.
#pragma once

#include <numeric>

#include "ops/core/inference.h"

namespace lissom {

inline Shape all_axes(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Counts negative axes from the end. Throws if one is out of range or repeated.
inline Shape normalize_axes(Shape axes, size_t rank) {
  axis_flags(axes, rank);
  for (int64_t& axis : axes) axis = static_cast<int64_t>(normalize_axis(axis, rank));
  return axes;
}

}  // namespace lissom
