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

/// Every name is unique in the whole model, and the main graph's inputs and outputs keep theirs. A constant
/// has one name in all graphs.
class ValueNames {
 public:
  explicit ValueNames(const Graph& main);

  /// Names a graph's inputs and outputs. `captures` has the names of the outer values that it uses.
  GraphNames open(const Graph& graph, std::span<const std::string_view> captures);

  /// Empty for an omitted edge.
  std::string_view name_of(const Edge* edge, GraphNames& names);

  /// Those that have been named, in that order.
  std::span<const std::pair<std::string_view, const Constant*>> constants() const { return constants_; }

 private:
  std::string_view unique(const std::string& wanted);

  const Graph& main_;
  std::set<std::string> taken_;
  int64_t suffix_ = 0;
  std::map<const Constant*, std::string_view> constant_names_;
  std::vector<std::pair<std::string_view, const Constant*>> constants_;
};

}  // namespace lissom
