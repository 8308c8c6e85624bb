#include "passes/scalar_inputs.h"

#include <algorithm>

#include "passes/rewriting/rewriter.h"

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

}  // namespace

void open_scalar_inputs(Graph& graph, const Options& options) {
  std::vector<Edge*> opened;
  for (Edge* input : graph.inputs) {
    if (input->inferred.dims && input->inferred.dims->empty() && !has_many_dependents(graph, *input))
      opened.push_back(input);
  }
  if (opened.empty()) return;
  const auto has_subgraphs = [](const auto& node) { return node->has_subgraphs(); };
  // Loops and scans shape their scan outputs by what follows from the declarations. A node that does not fit
  // those is passed over, since it may fit what is fed.
  if (std::ranges::any_of(graph.nodes, has_subgraphs))
    run_pass(graph, {.skips_invalid_nodes = true}, options);
  for (Edge* input : opened) input->inferred.dims.reset();
}

}  // namespace lissom
