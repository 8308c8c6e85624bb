// The inner loops of a strided copy: each moves one two-dimensional tile. No pointer need be aligned.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lissom {

/// Strides are in bytes.
struct Tile {
  int64_t rows;
  int64_t columns;
  int64_t target_row_stride;
  int64_t target_column_stride;
  int64_t source_row_stride;
  int64_t source_column_stride;
};

using TileCopy = void (*)(std::byte* target, const std::byte* source, const Tile& tile);

struct TileCopyKernels {
  /// Elements are bytes, and both column strides are 1.
  TileCopy move_rows;
  /// Elements have 4 bytes, which is the target's column stride and the source's row stride.
  TileCopy transpose;
};

}  // namespace lissom
