// Copying the nodes that a fused node replaces into a graph of their own.
#pragma once

#include <memory>
#include <span>

#include "graph/graph.h"

namespace lissom {

// `nodes` starts with the root, whose first output is the result, and which depends on all the others.

/// Whether the result is the only output of these nodes that anything else reads.
bool is_self_contained(std::span<Node* const> nodes);

/// How deep a node's fallbacks nest: 0 if it is not fused.
int fusion_depth(const Node& node);

/// A graph that computes the result from `inputs`, which may be null or unneeded. Constants are shared.
/// Null if the nodes read an edge that is neither among the inputs nor constant.
std::shared_ptr<Graph> extract(std::span<Node* const> nodes, std::span<Edge* const> inputs);

}  // namespace lissom
