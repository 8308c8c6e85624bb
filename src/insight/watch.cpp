// A watched value passes through a tap: a node that is put behind its producer, and that no rewrite knows.
#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "graph/model.h"
#include "lissom/device.h"
#include "lissom/insight.h"
#include "ops/core/binding.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

void infer_tap(Inference& op) {
  // Binding would settle an empty result without a step, and so nobody would see it.
  if (op.kind(0) == ValueKind::tensor && std::ranges::count(op.dims(0), Dim(0)) == 0) same_shape(op);
}

Value shown(const Node& tap, const Value& value) {
  Value copy = value.device() ? to_host(value) : value.clone();
  static_cast<const Watch*>(tap.prepared.get())->on_value(tap.text("value"), copy);
  return copy;
}

void bind_tap(Binding& op) {
  const Operand given = op.strided_input(0), source = op.input(0);
  if (given.kind != ValueKind::tensor || given.type == ElementType::string || given.size() == 0 ||
      op.peek_tensor(0)) {
    op.step([tap = &op.node, source](Run& run) { shown(*tap, run.value(source)); });
    return op.set_output(0, given);
  }
  const Operand target = op.temporary(given.type, given.shape);
  op.step([tap = &op.node, source, target](Run& run) {
    const Value value = shown(*tap, run.value(source));
    const Tensor& tensor = value.tensor();
    check(tensor.type() == target.type && tensor.shape() == target.shape,
          "the value is {}{}, and cannot be replaced with {}{}", target.type, target.shape, tensor.type(),
          tensor.shape());
    std::memcpy(run.data(target), tensor.data(), tensor.byte_size());
  });
  op.set_output(0, op.arranged(target, given.axis_order()));  // so that its readers choose the same kernels
}

constexpr Operator tap_operator = {
    .name = "Tap",
    .domain = internal_domain,
    .inputs = "input:T",
    .outputs = "output:T",
    .types = "T=any",
    .attributes = "value:string",
    .infer = infer_tap,
    .bind = bind_tap,
    .traits = {.random = true},  // never folded or merged
};

using ValueNames = std::set<std::string_view>;

/// Taps the wanted results of the nodes in a graph and in its subgraphs.
void insert_taps(Graph& graph, const std::shared_ptr<const Watch>& watch,
                 FunctionRef<bool(const Edge&)> wanted) {
  for (auto& owned : std::exchange(graph.nodes, {})) {
    Node& node = *graph.nodes.emplace_back(std::move(owned));
    for_each_subgraph(node, [&](Graph& subgraph) { insert_taps(subgraph, watch, wanted); });
    for (Edge*& output : node.outputs) {
      if (!output || !wanted(*output)) continue;
      Edge* result = std::exchange(output, graph.add_edge(output->name));
      output->inferred = result->inferred;
      output->producer = &node;
      Node tap{.type = tap_operator.name,
               .domain = internal_domain,
               .opset = newest_opset,
               .inputs = {output},
               .outputs = {result},
               .attributes = {{"value", result->name}},
               .prepared = watch};
      resolve(tap, tap_operator);
      graph.add_node(std::move(tap));
    }
  }
}

/// Shows the constants among `names`, and takes them out.
void show_constants(const Graph& graph, const Watch& watch, ValueNames& names) {
  for (const auto& edge : graph.edges) {
    if (!edge->constant || !names.erase(edge->name)) continue;
    Value copy = edge->constant->tensor.clone();
    watch.on_value(edge->name, copy);
  }
  for (const auto& node : graph.nodes)
    for_each_subgraph(*node, [&](const Graph& subgraph) { show_constants(subgraph, watch, names); });
}

void tap_named(Graph& graph, const std::shared_ptr<const Watch>& watch) {
  const ValueNames names(watch->names.begin(), watch->names.end());
  ValueNames missing = names;
  insert_taps(graph, watch, [&](const Edge& edge) {
    missing.erase(edge.name);
    return names.contains(edge.name);
  });
  show_constants(graph, *watch, missing);
  if (!missing.empty())
    fail(ErrorCode::invalid_argument, "no node computes a value '{}' that an output needs", *missing.begin());
}

void tap_survivors(Graph& graph, const std::shared_ptr<const Watch>& watch) {
  const ValueNames tapped(watch->names.begin(), watch->names.end());
  insert_taps(graph, watch, [&](const Edge& edge) {
    const Edges& inputs = edge.producer->inputs;
    // A value keeps its name when it moves to or from a device, and when it is rounded to 16 bits.
    const bool is_copy = !inputs.empty() && inputs[0] && inputs[0]->name == edge.name;
    return edge.uses && !edge.name.empty() && !is_copy && !tapped.contains(edge.name);
  });
}

}  // namespace

void watch_values(Options& options, Watch watch) {
  check(static_cast<bool>(watch.on_value), "a watch needs a function for the values");
  options.on_stage = [earlier = std::move(options.on_stage),
                      kept = std::make_shared<const Watch>(std::move(watch))](std::string_view stage,
                                                                              Model& model) {
    if (earlier) earlier(stage, model);
    if (stage == "resolve") tap_named(model.graph, kept);
    if (stage == "lower" && kept->survivors) tap_survivors(model.graph, kept);
  };
}

}  // namespace lissom
