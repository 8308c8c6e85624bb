#pragma once

#include "graph/node.h"

namespace lissom {

/// Operators from outside the engine.
class OperatorSource {
 public:
  virtual ~OperatorSource() = default;

  /// If it has the node's operator, checks the node and sets its `op` and `schema`, which its `prepared`
  /// must keep alive.
  virtual bool resolve(Node& node) const = 0;
};

}  // namespace lissom
