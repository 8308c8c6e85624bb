// The one copy behind Transpose, Slice, Concat, Expand, Tile and Pad.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/copy/tile_copy.h"
#include "lissom/tensor.h"

namespace lissom {

/// A copy between two strided arrays of one shape, planned once: axes are reordered and merged, and the
/// inner loop is chosen (a block move, a fill, a tiled transpose or a gather).
class StridedCopy {
 public:
  /// Strides are in elements, and may be negative; the source's may be zero.
  StridedCopy(size_t element_size, const Shape& shape, const Shape& target_strides,
              const Shape& source_strides);

  /// The number of independent pieces, each of a few kilobytes.
  int64_t piece_count() const { return piece_count_; }

  /// Copies the pieces from `begin` up to `end`. The arrays may be unaligned, but must not overlap.
  void run(void* target, const void* source, int64_t begin, int64_t end) const;
  void run(void* target, const void* source) const { run(target, source, 0, piece_count_); }

 private:
  struct Axis {
    int64_t size;
    int64_t target;  // stride in bytes
    int64_t source;
  };

  void plan_tiles(Axis rows, Axis columns, int64_t element_size);

  // Two axes are cut into tiles. `loops_` walks over all tiles, the innermost loop first: along the
  // columns, along the rows, then along each other axis. The last tile of an axis may be smaller.
  TileCopy copy_tile_ = nullptr;
  Tile tile_{};
  int64_t last_rows_ = 0;
  int64_t last_columns_ = 0;
  SmallVector<Axis, 4> loops_;
  int64_t tile_count_ = 0;
  int64_t tiles_per_piece_ = 1;
  int64_t piece_count_ = 0;
};

}  // namespace lissom
