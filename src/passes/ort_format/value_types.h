// The whole type of every value, which a .ort file must state. A load proves only those of tensors, and only
// where it knows their ranks.
#pragma once

#include <unordered_map>

#include "graph/graph.h"

namespace lissom {

class ValueTypes {
 public:
  /// Fills the gaps in what is inferred of the tensors, also in subgraphs. Throws for a value whose type
  /// cannot be told, or that is an optional. It holds until the graph changes.
  explicit ValueTypes(Graph& graph) { complete(graph, true); }

  /// A graph's inputs and outputs have the shapes that it declares, and other tensors those that are proven.
  ValueType of(const Edge& edge) const;

 private:
  void complete(Graph& graph, bool is_main);
  void complete(const Node& node);
  void describe_inputs(const Node& node, Graph& body);
  ValueType result_of(const Node& node, size_t output) const;
  void assign(Edge& edge, const ValueType& type);
  void adopt_declaration(const Edge& edge, const ValueType& declared);

  std::unordered_map<const Edge*, ValueType> stated_;  // all but the tensors that `inferred` describes
};

}  // namespace lissom
