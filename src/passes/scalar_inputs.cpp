#include "passes/scalar_inputs.h"

#include <algorithm>

#include "graph/graph_copy.h"
#include "passes/lower/lower.h"
#include "passes/resolve.h"
#include "passes/rewriting/rewriter.h"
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
    // The rank of a condition or a trip count means nothing to the subgraphs.
    const bool only_steers =
        is_one_of(*node, "If Loop") && std::ranges::none_of(node->inputs.from(1), is_reached);
    count += only_steers ? 1 : node_count(*node);
    if (count >= many || is_context(*node)) return true;
    reached.insert(reached.end(), node->outputs.begin(), node->outputs.end());
  }
  return false;
}

bool is_scalar(const Edge& input) { return input.inferred.dims && input.inferred.dims->empty(); }

void forget_ranks(Graph& graph, const Edges& inputs, const Options& options) {
  const auto has_subgraphs = [](const auto& node) { return node->has_subgraphs(); };
  // Loops and scans shape their scan outputs by what follows from the declarations. A node that does not fit
  // those is passed over, since it may fit what is fed.
  if (std::ranges::any_of(graph.nodes, has_subgraphs))
    run_pass(graph, {.skips_invalid_nodes = true}, options);
  for (Edge* input : inputs) input->inferred.dims.reset();
}

}  // namespace

void open_scalar_inputs(Graph& graph, const Options& options) {
  Edges opened;
  for (Edge* input : graph.inputs) {
    if (is_scalar(*input) && !has_many_dependents(graph, *input)) opened.push_back(input);
  }
  if (!opened.empty()) forget_ranks(graph, opened, options);
}

void add_general_graph(Model& model, const Options& options) {
  Edges scalars;
  for (Edge* input : model.graph.inputs) {
    if (is_scalar(*input)) scalars.push_back(input);
  }
  // A tool that watches the stages may change the graph's outputs.
  if (scalars.empty() || options.providers || options.on_stage) return;

  // Weights are folded before the copy is made, and not fused in it, so that both graphs pack the same ones.
  forget_ranks(model.graph, scalars, options);
  options.rewrite ? simplify(model.graph, options) : infer_values(model.graph, options);
  model.general_graph = std::make_unique<Graph>(copy_of(model.graph));
  lower_for_cpu(*model.general_graph,
                {.rewrite = false, .quantize_activations = options.quantize_activations});
  for (Edge* input : scalars) input->inferred.dims.emplace();
}

}  // namespace lissom
