#include "passes/lower/quantized/lookup_table.h"

#include <algorithm>
#include <numeric>

#include "base/types/convert.h"
#include "ops/core/operator.h"
#include "passes/lower/quantized/forms.h"
#include "passes/rewriting/node_inference.h"

namespace lissom {
namespace {

constexpr int64_t byte_values = 256;
constexpr size_t most_tabulated_nodes = 32;

bool is_pointwise(const Node* node) {
  if (!node || !node->op || node->outputs.size() != 1) return false;
  const Family family = family_of(*node);
  return family == Family::unary || family == Family::broadcasting || family == Family::quantization ||
         node->op->as_vector_operation;
}

/// Whether the input is a scale, a zero point or a bound. Those do not broadcast, so a table cannot vary
/// them.
bool is_parameter(const Node& node, size_t input) {
  if (is_operator(&node, "QLinearAdd QLinearMul")) return input != 0 && input != 3;
  return input > 0 && (family_of(node) == Family::unary || family_of(node) == Family::quantization);
}

/// The nodes between a source and a result.
class Chain {
 public:
  /// Without a source, takes the first bytes that it meets.
  explicit Chain(Edge* from) : source(from) {}

  /// Lists the node after those that it needs, unless one of them reads something else than the source.
  bool reach(const Node& node) {
    if (std::ranges::count(nodes_, &node) > 0) return true;
    if (!is_pointwise(&node) || ++visits_ > most_tabulated_nodes) return false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Edge* const input = node.inputs[i];
      if ((input && !input->constant && is_parameter(node, i)) || !reach(input)) return false;
    }
    nodes_.push_back(&node);
    return true;
  }

  /// The last node's result for each value of the source.
  std::optional<Tensor> tabulate() const {
    Graph graph;
    Tensor bytes(source->inferred.type, {byte_values});
    std::iota(static_cast<uint8_t*>(bytes.data()), static_cast<uint8_t*>(bytes.data()) + byte_values, 0);
    Edge* const all_bytes = graph.add_constant(std::move(bytes));
    SmallVector<Edge*, 16> results;
    for (const Node* node : nodes_) {
      Node copy = *node;
      for (Edge*& input : copy.inputs) {
        if (!input) continue;
        const Tensor* value = input->constant ? &input->constant->tensor.get() : nullptr;
        input = value             ? graph.add_constant(converted(*value, value->type()).reshaped({}))
                : input == source ? all_bytes
                                  : results[std::ranges::find(nodes_, input->producer) - nodes_.begin()];
      }
      const std::vector<std::shared_ptr<Constant>> outputs = evaluate(copy);
      if (outputs.empty()) return std::nullopt;
      results.push_back(graph.add_constant(outputs[0]));
    }
    return results.back()->constant->tensor;
  }

  Edge* source;

 private:
  bool reach(Edge* edge) {
    if (!edge || edge == source) return true;
    if (!edge->inferred.dims) return false;
    if (edge->constant) return edge->constant->tensor.size() == 1;
    if (holds_bytes(edge) && !source && product(*edge->inferred.dims) != Dim(1)) {
      source = edge;
      return true;
    }
    // Other bytes than a table's are likely to be kept anyway.
    if (!edge->producer || (holds_bytes(edge) && !is_operator(edge->producer, "LookUp"))) return false;
    return reach(*edge->producer);
  }

  SmallVector<const Node*, 16> nodes_;
  size_t visits_ = 0;
};

}  // namespace

std::optional<LookupTable> LookupTable::of(const Node& node) {
  if (!holds_bytes(node.outputs[0]) || !node.outputs[0]->inferred.dims) return std::nullopt;
  // The nearest source that serves: the first bytes on the way, or those that a table has made them from.
  for (Edge* source = nullptr;;) {
    Chain chain(source);
    if (chain.reach(node)) {
      // A constant must not raise the rank.
      if (!chain.source || least_rank(node.outputs[0]) > least_rank(chain.source)) return std::nullopt;
      const std::optional<Tensor> table = chain.tabulate();
      if (!table || table->size() != byte_values) return std::nullopt;
      return LookupTable{chain.source, table->type(),
                         std::string(static_cast<const char*>(table->data()), byte_values)};
    }
    if (!chain.source || !is_operator(chain.source->producer, "LookUp")) return std::nullopt;
    source = chain.source->producer->inputs[0];
  }
}

bool LookupTable::is_identity() const {
  uint8_t byte = 0;
  return type == source->inferred.type &&
         std::ranges::all_of(entries, [&](char entry) { return static_cast<uint8_t>(entry) == byte++; });
}

Attributes LookupTable::attributes() const { return {{"table", entries}, {"to", static_cast<int>(type)}}; }

}  // namespace lissom
