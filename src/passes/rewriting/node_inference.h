// What can be learned about one node at load.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "ops/core/operator_source.h"

namespace lissom {

/// Applies the node's shape rule, and stores what it proves in the output edges. Throws, naming the node,
/// if the node cannot be valid.
void infer(const Node& node);

/// Fills the gaps in the declared shapes of a graph's outputs with what follows from those of its inputs, and
/// from the promises of custom operators. These prove nothing. They only describe a session's outputs, and
/// shape the scan outputs of a loop that never runs.
void complete_declared_outputs(Graph& graph,
                               std::span<const std::shared_ptr<const OperatorSource>> sources = {});

/// How large a folded result may be, in bytes. It stays in memory for good, so by default it may outgrow its
/// inputs only by a change of type.
struct FoldLimits {
  int64_t slack = 1 << 20;
  int64_t growth = 4;        // times the inputs, beside the slack
  int64_t broadcast = 4096;  // of a result that costs nothing as a view
  int64_t copy = INT64_MAX;  // of a result as large as an input that other nodes still read
  /// Whether any node folds whose result follows from sizes, as when it picks a fixed one. Shape always does.
  bool from_sizes = true;
};

/// The outputs of a node whose inputs are all constants, or nothing if they exceed the limits.
std::vector<std::shared_ptr<Constant>> evaluate(const Node& node, const FoldLimits& limits = {});

/// The node's outputs (null where omitted), if they are the same in every run and worth keeping; or else
/// nothing. Its types and shapes must have been inferred.
std::vector<std::shared_ptr<Constant>> fold(const Node& node, const FoldLimits& limits = {});

}  // namespace lissom
