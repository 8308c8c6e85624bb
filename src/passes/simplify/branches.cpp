#include "passes/simplify/branches.h"

#include <algorithm>
#include <utility>

#include "passes/rewriting/formula.h"

namespace lissom {
namespace {

/// Copies a branch to the end of the graph, and returns the edges that stand for its outputs.
Edges splice_branch(Graph& graph, const Graph& branch, std::span<Edge* const> captures) {
  std::vector<Edge*> copies(branch.edges.size());
  for (size_t i = 0; i < captures.size(); ++i) copies[branch.inputs[i]->id] = captures[i];
  const auto copy_of = [&](const Edge* edge) -> Edge* {
    if (!edge) return nullptr;
    Edge*& copy = copies[edge->id];
    if (!copy)
      copy = edge->constant ? graph.add_constant(edge->constant, edge->name) : graph.add_edge(edge->name);
    return copy;
  };
  for (const auto& original : branch.nodes) {
    Node node = *original;
    for (Edge*& input : node.inputs) input = copy_of(input);
    for (Edge*& output : node.outputs) output = copy_of(output);
    graph.add_node(std::move(node));
  }
  Edges results;
  for (const Edge* output : branch.outputs) results.push_back(copy_of(output));
  return results;
}

bool drop_unread_captures(Node& node) {
  const uint32_t before = node.capture_count;
  for (size_t back = before; back > 0; --back) {
    bool read = false;
    for_each_subgraph(node, [&](Graph& subgraph) { read |= (*(subgraph.inputs.end() - back))->uses > 0; });
    if (read) continue;
    for_each_subgraph(node, [&](Graph& subgraph) { subgraph.inputs.erase(subgraph.inputs.end() - back); });
    std::shift_left(node.inputs.end() - back, node.inputs.end(), 1);
    node.inputs.pop_back();
    --node.capture_count;
  }
  return node.capture_count < before;
}

}  // namespace

bool settle_branches(Graph& graph) {
  bool changed = false;
  std::vector<Edge*> forwards(graph.edges.size());  // by the id of a settled If's output
  const auto follow = [&](Edge*& edge) {
    if (edge && forwards[edge->id]) edge = forwards[edge->id];
  };
  for (auto& node : std::exchange(graph.nodes, {})) {
    for (Edge*& input : node->inputs) follow(input);
    for_each_subgraph(*node, [&](Graph& subgraph) { changed |= settle_branches(subgraph); });
    const bool branches = node->type == "If" && node->domain.empty();
    const std::optional<double> condition = branches ? scalar_value(node->inputs[0]) : std::nullopt;
    const Graph* taken = condition ? &node->graph(*condition != 0 ? "then_branch" : "else_branch") : nullptr;
    if (!taken || taken->inputs.size() != node->capture_count ||
        taken->outputs.size() != node->outputs.size()) {
      changed |= drop_unread_captures(*node);
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const Edges results = splice_branch(graph, *taken, node->inputs.from(1));
    for (size_t i = 0; i < results.size(); ++i) {
      if (node->outputs[i]) forwards[node->outputs[i]->id] = results[i];
    }
    changed = true;
  }
  for (Edge*& output : graph.outputs) follow(output);
  graph.prune();
  return changed;
}

}  // namespace lissom
