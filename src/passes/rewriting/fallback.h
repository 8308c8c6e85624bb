// A fused node's fallback: the nodes that it replaced, as a graph of their own. See Node::unfused.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/function.h"
#include "graph/graph.h"

namespace lissom {

// `nodes` starts with the root, whose first output is the result, and which depends on all the others.

/// Whether the result is the only output of these nodes that anything else reads.
bool is_self_contained(std::span<Node* const> nodes);

/// How deep a node's fallbacks nest: 0 if it is not fused.
int fusion_depth(const Node& node);

/// A graph that computes the result from `inputs`, which may be null or unneeded. Constants are shared.
/// Null if the nodes read an edge that is neither among the inputs nor constant.
std::shared_ptr<Graph> extract_fallback(std::span<Node* const> nodes, std::span<Edge* const> inputs);

/// Copies fallbacks back into the graph that holds their fused nodes.
class FallbackInliner {
 public:
  explicit FallbackInliner(Graph& graph);

  /// The nodes that `fused` replaced, in order, over edges of the graph. The caller adds them and prunes.
  std::vector<Node> nodes_of(const Node& fused);

 private:
  Graph& graph_;
  std::unordered_map<const Constant*, Edge*> constants_;  // so that a shared constant keeps one edge
};

/// Replaces each chosen fused node with its fallback, among whose nodes it chooses again, also in subgraphs.
void inline_fallbacks(Graph& graph, FunctionRef<bool(const Node&)> chosen);
/// The same for all fused nodes, which leaves only the model's own.
void inline_fallbacks(Graph& graph);

}  // namespace lissom
