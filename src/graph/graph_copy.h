#pragma once

#include <unordered_map>

#include "graph/graph.h"

namespace lissom {

/// Copies nodes into another graph, each edge once. Constants are shared, and subgraphs are not.
class GraphCopy {
 public:
  explicit GraphCopy(Graph& target) : target_(target) {}

  /// The copy of an edge, which is made when first asked for. Null stays null.
  Edge* operator()(const Edge* edge);
  /// Lets an edge of the target stand for one of the source.
  void identify(const Edge* edge, Edge* copy) { copies_[edge] = copy; }
  /// The node with the copies of its edges, not yet added.
  Node translated(const Node& node);

  /// The name, the inputs, and what the model declares.
  void begin(const Graph& source);
  /// The outputs. Drops what they do not need.
  void end(const Graph& source);

 private:
  Graph& target_;
  std::unordered_map<const Edge*, Edge*> copies_;
};

Graph copy_of(const Graph& graph);

/// Whether the node is one of ONNX's own operators among `types`, which spaces separate.
bool is_one_of(const Node& node, std::string_view types);

}  // namespace lissom
