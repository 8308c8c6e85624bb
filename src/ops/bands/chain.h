// Consecutive nodes on large images, each of which makes some rows from a few rows of its inputs.
// A row is a position along axis 2, which in one dimension is a moment of time.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ops/conv/geometry.h"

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

/// A quick test that a chain may start with the node, given this among its inputs.
bool may_start_chain(const Node& node, const Operand& input);

/// The longest from the first of the nodes. `operand_of` knows all that was computed before them.
Chain find_chain(std::span<const std::unique_ptr<Node>> nodes,
                 FunctionRef<const Operand&(const Edge&)> operand_of);

}  // namespace lissom
