#include "passes/lower/widen_halves.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

using enum ElementType;

bool is_half(const Edge* edge) { return edge && (edge->facts.type == f16 || edge->facts.type == bf16); }

class Widener {
 public:
  explicit Widener(Graph& graph)
      : graph_(graph), wide_(graph.edges.size()), computed_wide_(graph.edges.size()) {}

  bool run() {
    bool changed = false;
    for (auto& node : std::exchange(graph_.nodes, {})) {
      for_each_subgraph(*node, [&](Graph& subgraph) { changed |= widen_halves(subgraph); });
      if (can_widen(*node) && gains(*node)) {
        widen(std::move(*node));
        changed = true;
      } else {
        graph_.nodes.push_back(std::move(node));
      }
    }
    if (changed) graph_.prune();
    return changed;
  }

 private:
  /// Whether the schema shows that the node means the same in f32: no result's type is left to its rule.
  static bool can_widen(const Node& node) {
    if (node.has_subgraphs() || node.op->traits.expands_weights) return false;
    // In these a half says how to round.
    if (has_word("CastLike QuantizeLinear", node.type)) return false;
    const Schema& schema = *node.schema;
    SmallVector<bool, 16> bound(schema.constraints.size(), false);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.inputs[i]) continue;
      const size_t index = schema.input(i).constraint;
      const TypeConstraint& constraint = schema.constraints[index];
      if (node.inputs[i]->facts.type == undefined) return false;
      if (is_half(node.inputs[i]) && !constraint.tensors.contains(f32)) return false;
      bound[index] = constraint.uniform;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const size_t index = schema.output(i).constraint;
      const bool fixed = schema.constraints[index].tensors.only() != undefined && !is_half(node.outputs[i]);
      if (node.outputs[i] && ((!bound[index] && !fixed) || node.outputs[i]->facts.type == undefined))
        return false;
    }
    return true;
  }

  /// A node that only moves elements, as one that takes strings does, is wide only if its data is already.
  /// So an embedding table stays narrow.
  bool gains(const Node& node) const {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Edge* input = node.inputs[i];
      if (!is_half(input)) continue;
      const bool moves = node.schema->constraints[node.schema->input(i).constraint].tensors.contains(string);
      if (!moves || computed_wide_[input->id]) return true;
    }
    return false;
  }

  void add_cast(Edge* from, Edge* to, ElementType type, std::string_view name) {
    graph_.add_node(make_node("Cast", {from}, {to}, {{"to", static_cast<int>(type)}}))->name = name;
  }

  Edge* widened_result(const Edge& narrow) {
    computed_wide_[narrow.id] = true;
    return wide_[narrow.id] = graph_.add_edge();
  }

  void widen(Node node) {
    node.name = std::string(node.label());
    for (Edge*& input : node.inputs) {
      if (!is_half(input)) continue;
      Edge*& wide = wide_[input->id];
      if (!wide) add_cast(input, wide = graph_.add_edge(), f32, node.name);
      input = wide;
    }
    const Edges narrow = node.outputs;
    for (Edge*& output : node.outputs) {
      if (is_half(output)) output = widened_result(*output);
    }
    const Node& added = *graph_.add_node(std::move(node));
    // Pruning removes those that nothing narrow reads.
    for (Edge* output : narrow) {
      if (is_half(output)) add_cast(wide_[output->id], output, output->facts.type, added.name);
    }
  }

  Graph& graph_;
  // By Edge::id.
  std::vector<Edge*> wide_;          // the same value in f32
  std::vector<bool> computed_wide_;  // and not cast from the narrow one
};

}  // namespace

bool widen_halves(Graph& graph) { return Widener(graph).run(); }

}  // namespace lissom
