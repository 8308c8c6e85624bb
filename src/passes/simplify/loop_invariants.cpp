#include "passes/simplify/loop_invariants.h"

#include <algorithm>

#include "base/features.h"
#include "ops/control/body.h"

namespace lissom {
namespace {

template <class List>
void move_to_end(List& list, size_t position) {
  std::rotate(list.begin() + position, list.begin() + position + 1, list.end());
}

bool is_fixed(const ValueInfo& declared) {
  const auto& shape = declared.type.shape;
  return shape && std::ranges::all_of(*shape, [](const Dimension& dimension) { return dimension.size >= 0; });
}

/// Whether the body would learn more about shapes from the value itself than it declares.
bool tells_more(const Edge& initial, const ValueInfo& declared) {
  const Inferred& inferred = initial.inferred;
  if (inferred.values || (initial.constant && initial.constant->tensor.size() <= max_tracked_values))
    return true;
  const auto is_declared = [](Dim dim, const Dimension& given) { return !dim.known() || dim == given.size; };
  const auto& shape = declared.type.shape;
  return inferred.dims && !(shape && std::ranges::equal(*inferred.dims, *shape, is_declared));
}

/// `forwards` gets the initial value for each output that goes. An invalid loop is left to be reported.
bool capture_unchanged(Node& loop, Graph& body, std::vector<Edge*>& forwards) {
  const size_t given = own_input_count(loop);
  if (given <= 2 || body.declared_inputs.size() != given || body.outputs.size() + 1 < given ||
      body.outputs.size() <= loop.outputs.size() || body.declared_outputs.size() != body.outputs.size()) {
    return false;
  }
  // What the body knows shapes the scan outputs of a loop that makes no trip, and must not change them.
  const bool may_learn = std::ranges::all_of(std::span(body.declared_outputs).subspan(given - 1), is_fixed);
  // The trip count and the condition precede the carried inputs, and the condition the body's results.
  for (size_t input = given; input-- > 2;) {
    const size_t result = input - 1, output = input - 2;
    if (!loop.inputs[input] || body.outputs[result] != body.inputs[input]) continue;
    if (!may_learn && tells_more(*loop.inputs[input], body.declared_inputs[input])) continue;
    if (output < loop.outputs.size()) {
      if (loop.outputs[output]) forwards[loop.outputs[output]->id] = loop.inputs[input];
      loop.outputs.erase(output);
    }
    body.outputs.erase(body.outputs.begin() + result);
    body.declared_outputs.erase(body.declared_outputs.begin() + result);
    body.declared_inputs.erase(body.declared_inputs.begin() + input);
    move_to_end(body.inputs, input);
    move_to_end(loop.inputs, input);
    ++loop.capture_count;
  }
  if (own_input_count(loop) == given) return false;
  body.prune();
  return true;
}

}  // namespace

bool capture_loop_invariants(Graph& graph) {
  bool changed = false;
  std::vector<Edge*> forwards(graph.edges.size());  // by Edge::id
  const auto follow = [&](Edge*& edge) {
    if (edge && forwards[edge->id]) edge = forwards[edge->id];
  };
  for (const auto& node : graph.nodes) {
    for (Edge*& input : node->inputs) follow(input);
    for_each_subgraph(*node, [&](Graph& subgraph) {
      changed |= capture_loop_invariants(subgraph);
      if (node->type == "Loop" && node->domain.empty())
        changed |= capture_unchanged(*node, subgraph, forwards);
    });
  }
  if (!changed) return false;
  note_use("loop-invariants");
  for (Edge*& output : graph.outputs) follow(output);
  graph.prune();
  return true;
}

}  // namespace lissom
