// The one copy behind Transpose, Slice, Concat, Expand, Tile and Pad.
#pragma once

#include <cstddef>
#include <cstdint>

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
  int64_t piece_count_ = 0;
};

}  // namespace lissom
