// The names that a written model gives to its values.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace lissom {

/// The names within one graph.
struct GraphNames {
  std::vector<std::string_view> edges;    // by Edge::id; empty where there is none yet
  std::vector<std::string_view> outputs;  // by position
  /// The outputs whose edges go by other names, so that an Identity must copy them.
  std::map<std::string_view, const Edge*> copies;
};

/// Whether the node's subgraphs are roots, as those of the searches must be: ONNX Runtime knows their inputs
/// and outputs by name, and fails if they capture different values.
bool has_root_subgraphs(const Node& node);

/// The inputs and outputs of a root, such as the main graph, keep their names, and every other name is unique
/// in the whole model. A root holds its own constants and those of the graphs inside it, each under one name.
class ValueNames {
 public:
  using Constants = std::vector<std::pair<std::string_view, const Constant*>>;

  explicit ValueNames(const Graph& main);

  /// Names a graph's inputs and outputs. `captures` has the names of the outer values that it uses, but need
  /// not for the constants of a root. `owner` is the node of a subgraph.
  GraphNames open(const Graph& graph, std::span<const std::string_view> captures,
                  const Node* owner = nullptr);

  /// Empty for an omitted edge.
  std::string_view name_of(const Edge* edge, GraphNames& names);

  /// Ends a graph. Returns the constants that it holds, in the order in which they were named.
  Constants close(const Graph& graph);

 private:
  struct Root {
    const Graph* graph;
    std::map<const Constant*, std::string_view> names;
    Constants constants;
  };

  void add_root(const Graph& graph);
  std::string_view name_of_constant(const Edge& edge);
  std::string_view unique(const std::string& wanted);

  std::vector<Root> roots_;  // that are open
  std::set<std::string> taken_;
  int64_t suffix_ = 0;
};

}  // namespace lissom
