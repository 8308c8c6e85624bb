// Which rows of its inputs an operator needs for some rows of its results. A run of such nodes can be tiled
// by rows (runtime/tiling). A row is a position along axis 2, which in one dimension is a moment of time.
#pragma once

#include <cstdint>

#include "kernels/conv/window.h"
#include "ops/core/inference.h"

namespace lissom {

/// One for each spatial axis. A transposed convolution's window slides over its output instead.
using Window = SmallVector<WindowAxis, 3>;

struct Footprint {
  Window window;
  int64_t terms = 0;  // that are combined into each element of the result
};

/// Both functions are called once the shape rule has passed on numbers, with outputs of rank 3 or more.
///
/// A computed input is read at the rows of the result, or else is broadcast along them, unless the footprint
/// says otherwise. A constant input is given whole to each tile.
struct Locality {
  /// Whether that is true of this node.
  bool (*holds)(const Inference&) = nullptr;
  /// Optional: the window that slides over the first input. A tile gets its own padding through the
  /// attributes `pads` and `auto_pad`.
  Footprint (*footprint)(const Inference&) = nullptr;
};

/// Of operators that broadcast their inputs against each other, and compute each element by itself.
extern const Locality elementwise_locality;

/// The operator's own, or else that of a vector operation, or null.
const Locality* locality_of(const Node& node);

/// The size that a shape has along one axis of a larger rank, to which it is broadcast.
int64_t broadcast_size(const Shape& shape, size_t axis, size_t rank);

}  // namespace lissom
