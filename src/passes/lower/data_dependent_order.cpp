#include "passes/lower/data_dependent_order.h"

#include <algorithm>
#include <utility>

#include "base/features.h"
#include "base/text.h"

namespace lissom {
namespace {

/// For fewer, the model's own order is kept, which tends to need less memory.
constexpr int64_t fewest_splits_saved = 8;

bool is_data_dependent(const Node& node) {
  return node.domain.empty() && has_word("Compress NonMaxSuppression NonZero Unique", node.type);
}

}  // namespace

void group_data_dependent_nodes(Graph& graph) {
  // An edge's depth is the most data-dependent nodes on any way to it.
  std::vector<int64_t> depths(graph.edges.size()), own_depths;
  int64_t count = 0, deepest = 0;
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [](Graph& subgraph) { group_data_dependent_nodes(subgraph); });
    int64_t depth = 0;
    for (const Edge* input : node->inputs) {
      if (input) depth = std::max(depth, depths[input->id]);
    }
    const bool depends = is_data_dependent(*node);
    count += depends;
    depth += depends;
    deepest = std::max(deepest, depth);
    own_depths.push_back(depends ? depth - 1 : INT64_MAX);
    for (const Edge* output : node->outputs) {
      if (output) depths[output->id] = depth;
    }
  }
  if (count - deepest < fewest_splits_saved) return;
  note_use("grouped-filters");

  // A node joins the first group that needs it, or else the last.
  std::vector<int64_t> first_group(graph.edges.size(), deepest);
  std::vector<std::vector<std::unique_ptr<Node>>> groups(deepest + 1);
  for (; !graph.nodes.empty(); graph.nodes.pop_back()) {
    std::unique_ptr<Node>& node = graph.nodes.back();
    int64_t group = std::min(own_depths[graph.nodes.size() - 1], deepest);
    for (const Edge* output : node->outputs) {
      if (output) group = std::min(group, first_group[output->id]);
    }
    for (const Edge* input : node->inputs) {
      if (input) first_group[input->id] = std::min(first_group[input->id], group);
    }
    groups[group].push_back(std::move(node));
  }
  for (auto& group : groups) {
    for (; !group.empty(); group.pop_back()) graph.nodes.push_back(std::move(group.back()));
  }
}

}  // namespace lissom
