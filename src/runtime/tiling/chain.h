// Consecutive nodes on large images, each of which makes some rows from a few rows of its inputs.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/core/locality.h"
#include "runtime/tiling/row_tiling.h"

namespace lissom {

struct Chain {
  static constexpr int none = -1;

  struct Image {
    Edge* edge;
    Shape shape;
    int maker = none;      // among the links
    Operand given;         // if there is no maker
    bool has_rows = true;  // if not, it is broadcast along them
    SmallVector<int, 4> readers;

    double bytes() const { return 4 * static_cast<double>(element_count(shape)); }
    /// Whether anything but the first `end` links reads it.
    bool outlives(int end) const;
  };

  struct Link {
    const Node* node;
    SmallVector<int, 6> inputs;  // images, or `none` for a constant or an omitted input
    SmallVector<int, 2> outputs;
    Window window;  // over the first input; empty if each pixel comes from the same pixel
    int64_t rows = 0;
    double flops = 0;
    double weight_bytes = 0;

    /// Where the rows of an input lie against the output's.
    WindowAxis reach(size_t input) const {
      return input == 0 && !window.empty() ? window[0] : WindowAxis{.input = rows, .output = rows};
    }
  };

  std::vector<Image> images;
  std::vector<Link> links;
};

inline int64_t extent_of(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

/// The longest from the first of the nodes.
Chain find_chain(Nodes tileable, OperandOf operand_of);

}  // namespace lissom
