#include "passes/lower/concat_aliasing.h"

#include <algorithm>

#include "ops/core/operator.h"

namespace lissom {
namespace {

bool works_along_channels(const Node& node, std::string_view type) {
  return node.type == type && node.domain.empty() && node.integer("axis") == 1;
}

std::optional<int64_t> channels_of(const Edge* edge) {
  const std::optional<Dims>& dims = edge->inferred.dims;
  if (edge->inferred.type != ElementType::f32 || !dims || dims->size() < 3 || !(*dims)[1].known()) return {};
  return (*dims)[1].value();
}

/// The convolution that makes the first of the pieces, or all that a Split then cuts into the first few.
Node* convolution_of(std::span<Edge* const> pieces) {
  Node* maker = pieces[0]->producer;
  if (maker && works_along_channels(*maker, "Split")) {
    const size_t count = maker->outputs.size();
    if (count > pieces.size() || !std::ranges::equal(maker->outputs, pieces.first(count))) return nullptr;
    maker = maker->inputs[0]->producer;
  }
  if (!maker) return nullptr;
  const bool convolves = maker->domain == internal_domain ? maker->type == "FusedConv"
                                                          : maker->domain.empty() && maker->type == "Conv";
  return convolves && !alias_target_of(*maker) ? maker : nullptr;
}

void alias_inputs(Node& concatenation) {
  Shape starts{0};
  for (const Edge* piece : concatenation.inputs) {
    const std::optional<int64_t> channels = channels_of(piece);
    if (!channels) return;
    starts.push_back((Dim(starts.back()) + *channels).value());
  }
  Edge* joined = concatenation.outputs[0];
  if (!joined || channels_of(joined) != starts.back()) return;
  for (size_t i = 0; i < concatenation.inputs.size(); ++i) {
    Node* convolution = convolution_of(concatenation.inputs.from(i));
    if (!convolution) continue;
    convolution->outputs[0]->alias = {.target = joined, .axis = 1, .offset = starts[i]};
    joined->alias = {.target = joined, .axis = 1};
  }
}

}  // namespace

void alias_concat_inputs(Graph& graph) {
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [](Graph& subgraph) { alias_concat_inputs(subgraph); });
    if (works_along_channels(*node, "Concat")) alias_inputs(*node);
  }
}

}  // namespace lissom
