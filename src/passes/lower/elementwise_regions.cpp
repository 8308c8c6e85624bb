#include "passes/lower/elementwise_regions.h"

#include <algorithm>

#include "kernels/elementwise/vector_operation.h"
#include "ops/core/schema.h"
#include "passes/rewriting/fallback.h"

namespace lissom {
namespace {

/// Keeps a program's blocks within the first-level cache.
constexpr size_t largest_region = 24;

/// The nodes of a region, the last in the graph first.
using Region = SmallVector<Node*, 4>;

bool is_vector_operation(const Node& node) {
  VectorOperation operation;
  const auto is_f32 = [](const Edge* edge) { return edge && edge->inferred.type == ElementType::f32; };
  if (!node.op->as_vector_operation || node.outputs.size() != 1 || !is_f32(node.outputs[0])) return false;
  if (!node.op->as_vector_operation(node, operation)) return false;
  return std::ranges::all_of(node.inputs.slice(0, operation.binary == Binary::none ? 1 : 2), is_f32);
}

/// Walks backward. A node joins a region if that region holds all its readers, and otherwise starts one.
std::vector<Region> find_regions(const Graph& graph) {
  constexpr int64_t unread = -1, not_one_region = -2;
  std::vector<int64_t> reader(graph.edges.size(), unread);
  for (const Edge* output : graph.outputs) reader[output->id] = not_one_region;

  std::vector<Region> regions;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = *graph.nodes[i];
    int64_t region = not_one_region;
    if (is_vector_operation(node)) {
      region = reader[node.outputs[0]->id];
      if (region < 0 || regions[region].size() == largest_region) {
        region = std::ssize(regions);
        regions.emplace_back();
      }
      regions[region].push_back(&node);
    }
    for (const Edge* input : node.inputs) {
      if (input)
        reader[input->id] =
            reader[input->id] == unread || reader[input->id] == region ? region : not_one_region;
    }
  }
  return regions;
}

Edges inputs_of(const Region& region) {
  Edges inputs;
  for (const Node* node : region) {
    for (Edge* input : node->inputs) {
      if (!input || input->constant || std::ranges::count(region, input->producer) > 0) continue;
      if (std::ranges::count(inputs, input) == 0) inputs.push_back(input);
    }
  }
  return inputs;
}

}  // namespace

void fuse_elementwise_regions(Graph& graph) {
  for (const auto& node : graph.nodes)
    for_each_subgraph(*node, [](Graph& subgraph) { fuse_elementwise_regions(subgraph); });
  for (const Region& region : find_regions(graph)) {
    Edges inputs = inputs_of(region);
    if (region.size() < 2 || inputs.empty()) continue;
    Node& root = *region[0];
    Node fused = make_node("lissom::Elementwise", std::move(inputs), root.outputs, {});
    fused.name = root.label();
    fused.unfused = extract_fallback(region, fused.inputs);
    root = std::move(fused);
  }
  graph.prune();
}

}  // namespace lissom
