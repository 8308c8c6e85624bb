#include "partition/provider_form.h"

#include <algorithm>
#include <string>
#include <unordered_set>
#include <utility>

#include "base/text.h"
#include "base/types/element_traits.h"
#include "graph/graph_copy.h"
#include "ops/core/schema.h"
#include "partition/provider_operators.h"

namespace lissom {
namespace {

/// The type of an output that no constraint of its schema ties to an input.
ElementType type_by_rule(const Node& node, size_t output) {
  if (is_one_of(node, "Cast") && node.opset >= 6) return element_type_from(node.integer("to"));
  if (is_one_of(node, "ConstantOfShape"))
    return node.has("value") ? node.tensor("value").type() : ElementType::f32;
  if (!is_one_of(node, "If")) return ElementType::undefined;
  const auto type_in = [&](const char* branch) {
    const std::vector<Edge*>& results = node.graph(branch).outputs;
    return output < results.size() ? results[output]->inferred.type : ElementType::undefined;
  };
  return type_in("then_branch") == type_in("else_branch") ? type_in("then_branch") : ElementType::undefined;
}

void complete_output_types(const Node& node) {
  std::vector<Inferred> inputs, outputs(node.outputs.size());
  for (const Edge* input : node.inputs) inputs.push_back(input ? input->inferred : Inferred());
  apply_type_constraints(node, inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ElementType type =
        outputs[i].type == ElementType::undefined ? type_by_rule(node, i) : outputs[i].type;
    if (node.outputs[i] && type != ElementType::undefined &&
        node.outputs[i]->inferred.type == ElementType::undefined)
      node.outputs[i]->inferred = {ValueKind::tensor, type};
  }
  if (needs_provider(node)) apply_declared_types(node);
}

class Namer {
 public:
  void name(Graph& graph, const Node* parent) {
    if (parent) give_outputs_nodes(graph, parent->opset);
    std::vector<bool> captured(graph.edges.size());
    for (size_t back = 1; parent && back <= parent->capture_count; ++back) {
      Edge& inner = *graph.inputs[graph.inputs.size() - back];
      captured[inner.id] = !inner.constant;
      if (!inner.constant) inner.name = parent->inputs[parent->inputs.size() - back]->name;
    }
    for (const auto& edge : graph.edges) {
      if (!captured[edge->id]) make_unique(edge->name, "value", values_);
    }
    for (const auto& node : graph.nodes) {
      node->name = std::string(node->label());
      make_unique(node->name, "node", nodes_);
    }
    for (const auto& node : graph.nodes)
      for_each_subgraph(*node, [&](Graph& body) { name(body, node.get()); });
  }

 private:
  static void give_outputs_nodes(Graph& body, int opset) {
    for (auto output = body.outputs.begin(); output != body.outputs.end(); ++output) {
      if ((*output)->producer && std::find(body.outputs.begin(), output, *output) == output) continue;
      Node identity = make_node("Identity", {*output}, {body.add_edge()}, {});
      identity.opset = opset;
      resolve(identity, *identity.op);
      identity.outputs[0]->inferred = (*output)->inferred;
      *output = body.add_node(std::move(identity))->outputs[0];
    }
    body.prune();
  }

  void make_unique(std::string& name, const char* stem, std::unordered_set<std::string>& taken) {
    const std::string own = name.empty() ? stem : name;
    while (name.empty() || !taken.insert(name).second) name = format_text("{}_{}", own, ++count_);
  }

  std::unordered_set<std::string> values_;
  std::unordered_set<std::string> nodes_;
  size_t count_ = 0;
};

}  // namespace

void complete_types(Graph& graph) {
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [&](Graph& body) {
      for (size_t back = 1; back <= node->capture_count; ++back)
        body.inputs[body.inputs.size() - back]->inferred = node->inputs[node->inputs.size() - back]->inferred;
      complete_types(body);
    });
    try {
      complete_output_types(*node);
    } catch (const Error&) {
      continue;  // the CPU gets the node, and reports its fault if it ever runs
    }
  }
}

void name_as_in_a_file(Graph& graph) { Namer().name(graph, nullptr); }

void unshare_dequantization(Graph& graph) {
  for (auto& node : std::exchange(graph.nodes, {})) {
    for (size_t i = 0; i < node->inputs.size() - node->capture_count; ++i) {
      Edge*& input = node->inputs[i];
      if (!input || input->uses < 2 || !input->producer || input->producer->type != "DequantizeLinear")
        continue;
      Node own = *input->producer;
      own.outputs = {graph.add_edge(input->name)};
      own.outputs[0]->inferred = input->inferred;
      --input->uses;
      input = graph.add_node(std::move(own))->outputs[0];
    }
    graph.nodes.push_back(std::move(node));
  }
  graph.prune();
}

}  // namespace lissom
