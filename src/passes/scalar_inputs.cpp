#include "passes/scalar_inputs.h"

#include <algorithm>

#include "ops/control/body.h"
#include "passes/simplify/simplify.h"

namespace lissom {
namespace {

int64_t node_count(const Node& node) {
  int64_t count = 1;
  for_each_subgraph(node, [&](const Graph& graph) {
    for (const auto& inner : graph.nodes) count += node_count(*inner);
  });
  return count;
}

bool has_many_dependents(const Graph& graph, const Edge& input) {
  constexpr int64_t many = 16;
  std::vector<const Edge*> reached{&input};
  const auto is_reached = [&](const Edge* edge) { return edge && std::ranges::count(reached, edge) > 0; };
  int64_t count = 0;
  for (const auto& node : graph.nodes) {
    if (std::ranges::none_of(node->inputs, is_reached)) continue;
    if ((count += node_count(*node)) >= many) return true;
    reached.insert(reached.end(), node->outputs.begin(), node->outputs.end());
  }
  return false;
}

bool has_stacking_loop(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const auto& node) {
    bool found = node->type == "Loop" && has_scan_outputs(*node);
    for_each_subgraph(*node, [&](const Graph& inner) { found = found || has_stacking_loop(inner); });
    return found;
  });
}

}  // namespace

void open_scalar_inputs(Graph& graph, const Options& options) {
  std::vector<Edge*> opened;
  for (Edge* input : graph.inputs) {
    if (input->facts.dims && input->facts.dims->empty() && !has_many_dependents(graph, *input))
      opened.push_back(input);
  }
  if (opened.empty()) return;
  // A loop of no trips gives its scan outputs the shapes that follow from the declarations.
  if (has_stacking_loop(graph)) infer_facts(graph, options);
  for (Edge* input : opened) input->facts.dims.reset();
}

}  // namespace lissom
