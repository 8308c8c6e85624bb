#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/function.h"
#include "graph/node.h"

namespace lissom {

/// Nodes in topological order, and the edges between them. It is closed: see Node::capture_count.
class Graph {
 public:
  Graph();
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  Edge* add_edge(std::string_view edge_name = {});
  Edge* add_constant(std::shared_ptr<Constant> constant, std::string_view edge_name = {});
  Edge* add_constant(Tensor tensor);

  /// Appends a node, makes it the producer of its outputs, and counts its inputs' uses.
  Node* add_node(Node node);
  void add_output(Edge* edge);

  /// Removes the nodes and edges that no output needs, then renumbers the edges and recounts their uses.
  void prune();

  std::string name;
  std::vector<std::unique_ptr<Node>> nodes;
  std::vector<std::unique_ptr<Edge>> edges;  // indexed by Edge::id
  std::vector<Edge*> inputs;                 // the declared ones, then the captures
  std::vector<Edge*> outputs;                // may repeat, and may be inputs or constants

  /// Names and types as the model declares them. Captures have no entry.
  std::vector<ValueInfo> declared_inputs;
  std::vector<ValueInfo> declared_outputs;
  /// The declared types of the edges that have one, by name. Only custom operators and providers go by
  /// them, so a model that is read without either has none.
  std::map<std::string, ValueType> declared_types;
};

/// Turns an edge into a constant, and infers its type and shape from that.
void make_constant(Edge& edge, std::shared_ptr<Constant> constant);

/// Visits the graphs in a node's attributes.
void for_each_subgraph(const Node& node, FunctionRef<void(Graph&)> visit);

}  // namespace lissom
