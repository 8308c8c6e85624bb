#pragma once

#include "graph/graph.h"

namespace lissom {

/// Operators from outside the engine.
class OperatorSource {
 public:
  virtual ~OperatorSource() = default;

  /// If it has the node's operator, checks the node and sets its `op` and `schema`, which its `prepared`
  /// must keep alive.
  virtual bool resolve(Node& node, const Graph& graph) const = 0;

  /// If the node is one of its own, gives the outputs the shapes that the operator promises for the inputs'
  /// inferred ones. Like a model's annotations, they prove nothing.
  virtual void promise_shapes(const Node& /*node*/) const {}
};

}  // namespace lissom
