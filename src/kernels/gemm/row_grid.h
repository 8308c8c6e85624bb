// How GEMMs and depthwise kernels find their rows: through tables of addresses, made just before they are
// read.
//
// A row is the channels of one pixel, or a row of a matrix. Reading them by address lets one kernel serve
// any stride, dilation and padding without copying the input.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace lissom {

/// A pointer as a number, so that stepping it outside its array is defined.
using Address = uintptr_t;

/// One number for each axis of a grid of positions: a batch and three spatial axes.
using GridVector = std::array<int64_t, 4>;

/// One of the rows that each position reads. It exists for the positions in a box, and is padding elsewhere.
struct Tap {
  int64_t offset = 0;  // in floats, from the position's own row
  GridVector begin = {0, 0, 0, 0};
  GridVector end = {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
};

/// Consecutive positions of a grid, in row-major order.
class GridRange {
 public:
  GridRange(const GridVector& extents, int64_t first, int64_t count);

  const GridVector& start() const { return start_; }

  /// Fills `table[tap][position]` for an array whose rows lie `steps` floats apart along the axes.
  void locate(Address* table, const float* array, const GridVector& steps, std::span<const Tap> taps,
              const float* padding) const;
  /// The same for each position's own row.
  void locate(Address* table, const float* array, const GridVector& steps) const;

 private:
  const GridVector& extents_;
  GridVector start_ = {};
  int64_t count_;
};

inline int64_t offset_at(const GridVector& position, const GridVector& steps) {
  return position[0] * steps[0] + position[1] * steps[1] + position[2] * steps[2] + position[3] * steps[3];
}

}  // namespace lissom
