#include "passes/value_caches.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "ops/core/operator.h"

namespace lissom {
namespace {

constexpr size_t past_value = 4, present_value = 2;

bool has_value_cache(const Node& node) {
  return node.type == "GroupQueryAttention" && node.domain == microsoft_domain;
}

void require_transposable(bool condition, const Node& node, const char* reason) {
  if (!condition)
    fail(ErrorCode::fail, "the value cache of '{}' cannot have the layout BNHS: {}", node.label(), reason);
}

void refuse_caches_within(const Node& node) {
  for_each_subgraph(node, [](const Graph& subgraph) {
    for (const auto& inner : subgraph.nodes) {
      require_transposable(!has_value_cache(*inner), *inner, "the node is in a subgraph");
      refuse_caches_within(*inner);
    }
  });
}

/// The position of the node's edge among the graph's inputs or outputs, if it is one.
std::optional<size_t> find_boundary(const Edges& edges, size_t index, const std::vector<Edge*>& boundary) {
  const auto found = index < edges.size() ? std::ranges::find(boundary, edges[index]) : boundary.end();
  return found == boundary.end() ? std::nullopt : std::optional<size_t>(found - boundary.begin());
}

void swap_declared_axes(const Node& node, const Edge& cache, ValueType& type) {
  require_transposable(cache.uses == 1, node, "the model uses it elsewhere too");
  require_transposable(!node.has("kv_cache_bit_width") || node.integer("kv_cache_bit_width") != 4, node,
                       "it has two values in a byte");
  if (!type.shape) return;
  require_transposable(type.shape->size() == 4, node, "it is not declared with four axes");
  std::swap((*type.shape)[2], (*type.shape)[3]);
}

void add_cache_transpose(Model& model, Edge* from, Edge* to) {
  if (std::ranges::count(model.opsets, "", &OpsetImport::domain) == 0) model.opsets.push_back({"", 21});
  model.graph.add_node({.type = "Transpose",
                        .opset = std::ranges::find(model.opsets, "", &OpsetImport::domain)->version,
                        .inputs = {from},
                        .outputs = {to},
                        .attributes = {{"perm", Shape{0, 1, 3, 2}}}});
}

}  // namespace

void transpose_value_caches(Model& model) {
  Graph& graph = model.graph;
  for (auto& owned : std::exchange(graph.nodes, {})) {
    Node& node = *owned;
    refuse_caches_within(node);
    const bool is_chosen = has_value_cache(node);
    if (const auto input = find_boundary(node.inputs, past_value, graph.inputs); is_chosen && input) {
      require_transposable(*input < graph.inputs.size() - model.input_defaults.size(), node,
                           "it has an initializer");
      swap_declared_axes(node, *graph.inputs[*input], graph.declared_inputs[*input].type);
      node.inputs[past_value] = graph.add_edge();
      add_cache_transpose(model, graph.inputs[*input], node.inputs[past_value]);
    }
    graph.nodes.push_back(std::move(owned));
    if (const auto output = find_boundary(node.outputs, present_value, graph.outputs); is_chosen && output) {
      Edge* cache = graph.outputs[*output];
      swap_declared_axes(node, *cache, graph.declared_outputs[*output].type);
      graph.declared_types.erase(cache->name);
      node.outputs[present_value] = graph.add_edge();
      add_cache_transpose(model, node.outputs[present_value], cache);
    }
  }
  graph.prune();
}

}  // namespace lissom
