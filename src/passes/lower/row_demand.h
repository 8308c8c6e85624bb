// Which rows of each value its readers need. A row is a position along any one axis.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace lissom {

/// Some rows of a tensor, all of it, or nothing.
struct Demand {
  static constexpr int32_t none = -1, all = -2;

  int32_t selection = none;  // or else a number that stands for the rows
  int32_t axis = 0;

  bool is_partial() const { return selection >= 0; }
  bool operator==(const Demand&) const = default;
};

/// For each input of a node, the axis along which its rows give those of the results, or one of these.
using RowAxes = SmallVector<int32_t, 8>;
inline constexpr int32_t whole_input = -1;
/// Its first axis stands for all but the last of the first input's.
inline constexpr int32_t flattened_input = -2;

/// Collects demands in a walk over a graph's nodes, from the last to the first.
class Demands {
 public:
  explicit Demands(const Graph& graph) : by_edge_(graph.edges.size()) {}

  Demand of(const Edge* edge) const { return by_edge_[edge->id]; }
  /// What the readers of all its outputs need.
  Demand of(const Node& node) const;

  /// Different demands add up to all.
  void add(const Edge* edge, Demand demand);

  /// Hands a node's demand on to its inputs. Returns their axes if the node, given only those rows, is proven
  /// to compute the same and to refuse the same; and otherwise nothing.
  RowAxes pass_through(const Node& node);

 private:
  std::vector<Demand> by_edge_;
};

}  // namespace lissom
