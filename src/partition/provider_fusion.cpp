#include "partition/provider_fusion.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "ops/core/schema.h"
#include "partition/graph_copy.h"
#include "passes/lower/rewrites.h"

namespace lissom {
namespace {

constexpr Declined not_float = "the type is not known to be float or float16";
constexpr Declined not_a_row = "a parameter is not a constant as long as the last axis";

bool is_gpu_float(const Edge* edge) {
  return edge->inferred.type == ElementType::f32 || edge->inferred.type == ElementType::f16;
}

bool is_row_of(const Edge* parameter, const Edge* x) {
  return parameter->constant && least_rank(parameter) == 1 && least_rank(x) > 0 &&
         parameter->inferred.dims->back() == x->inferred.dims->back();
}

bool is_last_axis(int64_t axis, const Edge* x) {
  return axis == -1 || (axis >= 0 && axis + 1 == static_cast<int64_t>(least_rank(x)));
}

bool reduces_last_axis(const Node& mean, const Edge* x) {
  Shape axes = mean.integers("axes");
  if (mean.inputs.size() > 1 && mean.inputs[1]) {
    if (!mean.inputs[1]->constant) return false;
    axes = converted(mean.inputs[1]->constant->tensor, ElementType::i64).values<const int64_t>();
  }
  return mean.integer("keepdims") && axes.size() == 1 && is_last_axis(axes[0], x);
}

Declined as_normalization(const Match& match, Rewriter& graph) {
  Edge* x = match["x"];
  if (!is_gpu_float(x)) return not_float;
  if (!reduces_last_axis(match.node("variance"), x) ||
      (match["mean"] && !reduces_last_axis(match.node("mean"), x))) {
    return "the means are not over the last axis";
  }
  if (!is_row_of(match["scale"], x)) return not_a_row;
  const std::optional<double> epsilon = scalar_beside(match["epsilon"], x);
  if (!epsilon) return "epsilon is not one constant";
  return graph.fuse(match, match["mean"] ? "LayerNormalization" : "RMSNormalization", {x, match["scale"]},
                    {{"epsilon", static_cast<float>(*epsilon)}});
}

Declined take_normalization_bias(const Match& match, Rewriter& graph) {
  const Node& core = match.node("core");
  if (!is_last_axis(core.integer("axis"), match["x"])) return "it is not over the last axis alone";
  if (!is_row_of(match["bias"], match["x"])) return not_a_row;
  return graph.fuse(match, core.type, {match["x"], match["scale"], match["bias"]}, core.attributes);
}

Declined as_skip_normalization(const Match& match, Rewriter& graph) {
  Edge *x = match["x"], *skip = match["skip"];
  const Node& root = match.root();
  if (!is_gpu_float(x)) return not_float;
  if (least_rank(x) != 3 || x->inferred.dims != skip->inferred.dims) return "the addends may differ in shape";
  if (root.outputs.size() > 1 || !is_last_axis(root.integer("axis"), x))
    return "it is not over the last axis alone";
  if (!is_row_of(match["scale"], x) || !is_row_of(match["bias"], x)) return not_a_row;
  return graph.fuse(match, "com.microsoft::SkipLayerNormalization", {x, skip, match["scale"], match["bias"]},
                    {{"epsilon", root.real("epsilon")}});
}

Declined as_gelu(const Match& match, Rewriter& graph) {
  return is_gpu_float(match["x"]) ? graph.fuse(match, "Gelu", {match["x"]}) : not_float;
}

Declined as_fast_gelu(const Match& match, Rewriter& graph) {
  return is_gpu_float(match["x"]) ? graph.fuse(match, "com.microsoft::FastGelu", {match["x"]}) : not_float;
}

Declined as_bias_gelu(const Match& match, Rewriter& graph) {
  if (!is_gpu_float(match["x"])) return not_float;
  if (match.root().text("approximate") != "none") return "it is the approximation";
  if (!is_row_of(match["bias"], match["x"])) return not_a_row;
  return graph.fuse(match, "com.microsoft::BiasGelu", {match["x"], match["bias"]});
}

Declined as_swish(const Match& match, Rewriter& graph) {
  if (!is_gpu_float(match["x"])) return not_float;
  return graph.fuse(match, "com.microsoft::QuickGelu", {match["x"]}, {{"alpha", 1.0F}});
}

constexpr Rewrite public_fusions[] = {
    {"LayerNormalization for a provider",
     "d:(x - mean:ReduceMean(x, ...)) / Sqrt(variance:ReduceMean(Pow(d, 2), ...) + epsilon) * scale",
     as_normalization, "LayerNormalization"},
    {"LayerNormalization's bias for a provider", "core:LayerNormalization(x, scale) + bias",
     take_normalization_bias, "LayerNormalization"},
    {"RMSNormalization for a provider", "x / Sqrt(variance:ReduceMean(Pow(x, 2), ...) + epsilon) * scale",
     as_normalization, "RMSNormalization"},
    {"RMSNormalization for a provider",
     "x * (1 / Sqrt(variance:ReduceMean(Pow(x, 2), ...) + epsilon)) * scale", as_normalization,
     "RMSNormalization"},
    {"SkipLayerNormalization for a provider", "LayerNormalization(x + skip, scale, bias)",
     as_skip_normalization, "com.microsoft::SkipLayerNormalization"},
    {"Gelu for a provider", "0.5 * x * (1 + Erf(x / 1.41421356))", as_gelu, "Gelu"},
    {"Gelu for a provider", "0.5 * x * (1 + Erf(x * 0.70710678))", as_gelu, "Gelu"},
    {"FastGelu for a provider", "0.5 * x * (1 + Tanh(0.79788456 * (x + 0.044715 * Pow(x, 3))))", as_fast_gelu,
     "com.microsoft::FastGelu"},
    {"BiasGelu for a provider", "Gelu(x + bias)", as_bias_gelu, "com.microsoft::BiasGelu"},
    {"QuickGelu for a provider", "x * Sigmoid(x)", as_swish, "com.microsoft::QuickGelu"},
};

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

void fuse_for_kernels(Graph& graph, const Provider& provider, const Options& options) {
  RewritePass work = {.keeps_inferred = true};
  for (const Rewrite& rewrite : public_fusions) {
    if (provider.has_kernel(rewrite.emits)) work.rewrites.emplace_back(&rewrite, 1);
  }
  sweep(graph, work, options);
}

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
