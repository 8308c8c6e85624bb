// The unit of bound work. Plans call routines, rebinding replaces them, and constant folding evaluates one.
#pragma once

#include <cstdint>
#include <forward_list>
#include <memory>
#include <string>
#include <vector>

#include "base/function.h"
#include "graph/node.h"
#include "ops/core/routine/buffer.h"
#include "ops/core/routine/call_signature.h"
#include "ops/core/run.h"

namespace lissom {

struct Step {
  Closure<void(Run&)> body;
  double flops = 0;
};

/// The part of a routine that runs need.
struct RoutineBody {
  std::vector<Step> steps;
  uint32_t slices = 0;  // how often 20 ms fit into the steps' estimated time
  CallSignature signature;

  // What the steps point into.
  std::forward_list<Node> called_nodes;
  std::forward_list<std::string> texts;
};

/// One node, bound to arguments. Buffers and steps have local numbers, so a routine is independent of the
/// plan that calls it, and equal nodes with equal arguments, such as a decoder's layers, can share one.
struct Routine {
  /// Null, the buffers of the arguments, and from `first_own_buffer` those that binding has added.
  std::vector<Buffer> buffers;
  uint32_t first_own_buffer = 0;

  /// The node's inputs and outputs. If the node has an alias target (see Edge::alias), each list ends with
  /// that tensor, which is the default Operand until a routine has made it.
  std::vector<Operand> arguments, results;
  /// Null if the results are views or constants.
  std::shared_ptr<const RoutineBody> body;

  // A routine without results gives one of these instead.

  /// The inputs whose elements must be known before the node can be bound.
  SmallVector<uint32_t, 4> demanded;
  /// A graph to bind in the node's place, whose inputs are the node's last ones.
  const Graph* spliced = nullptr;

  uint32_t step_count() const { return body ? static_cast<uint32_t>(body->steps.size()) : 0; }
};

}  // namespace lissom
