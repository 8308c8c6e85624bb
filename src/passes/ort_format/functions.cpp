#include "passes/ort_format/functions.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/types/convert.h"
#include "graph/graph_copy.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

/// Appends the nodes that stand for one node.
class Speller {
 public:
  Speller(Graph& target, Node& replaced) : graph(target), node(replaced) {}

  Edge* operator()(std::string_view type, Edges inputs, Attributes attributes = {}) {
    return into(graph.add_edge(), type, std::move(inputs), std::move(attributes));
  }
  Edge* into(Edge* output, std::string_view type, Edges inputs, Attributes attributes = {}) {
    graph.add_node(make_node(type, std::move(inputs), {output}, std::move(attributes)))->name = node.name;
    return output;
  }
  /// The node that gives the first output.
  void finish(std::string_view type, Edges inputs, Attributes attributes = {}) {
    if (node.outputs[0]) into(node.outputs[0], type, std::move(inputs), std::move(attributes));
  }

  Edge* input(size_t i) const { return i < node.inputs.size() ? node.inputs[i] : nullptr; }
  /// A scalar of the first input's type.
  Edge* real(double value) {
    return graph.add_constant(converted(Tensor::scalar(value), input(0)->inferred.type));
  }
  Edge* integer(int64_t value) { return graph.add_constant(Tensor::scalar(value)); }
  Edge* list(const Shape& values) {
    return graph.add_constant(Tensor::of<int64_t>({std::ssize(values)}, values));
  }
  Edge* as_int64(Edge* edge) {
    return edge->inferred.type == ElementType::i64 ? edge : (*this)("Cast", {edge}, {to(ElementType::i64)});
  }

  static Attribute to(ElementType type) { return {"to", static_cast<int>(type)}; }
  /// Those of the node's attributes that the model gives.
  Attributes given(std::string_view names) const {
    Attributes attributes = node.attributes;
    std::erase_if(attributes,
                  [&](const Attribute& each) { return each.is_default || !has_word(names, each.name); });
    return attributes;
  }

  Graph& graph;
  Node& node;
};

void spell_hard_swish(Speller& op) {
  op.finish("Mul", {op.input(0), op("HardSigmoid", {op.input(0)}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}})});
}

void spell_mish(Speller& op) { op.finish("Mul", {op.input(0), op("Tanh", {op("Softplus", {op.input(0)})})}); }

Edge* swish_gate(Speller& op) {
  return op("Sigmoid", {op("Mul", {op.input(0), op.real(op.node.real("alpha"))})});
}

void spell_swish(Speller& op) { op.finish("Mul", {op.input(0), swish_gate(op)}); }

void spell_swiglu(Speller& op) { op.finish("Mul", {op("Mul", {op.input(0), swish_gate(op)}), op.input(1)}); }

Edge* sum_over_axes(Speller& op, Edge* terms) {
  return op("ReduceSum", {terms, op.input(1)}, op.given("keepdims noop_with_empty_axes"));
}

void spell_log_sum(Speller& op) { op.finish("Log", {sum_over_axes(op, op.input(0))}); }

void spell_log_sum_exp(Speller& op) {
  Edge* terms = op("Exp", {op("Cast", {op.input(0)}, {Speller::to(ElementType::f64)})});
  op.finish("Cast", {op("Log", {sum_over_axes(op, terms)})}, {Speller::to(op.input(0)->inferred.type)});
}

/// ONNX Runtime's Cast refuses the attributes that mean nothing for its type.
void spell_cast_like(Speller& op) {
  const ElementType type = op.input(1)->inferred.type;
  const bool is_float8 = type >= ElementType::f8e4m3fn && type <= ElementType::f8e5m2fnuz;
  Attributes attributes = op.given(type == ElementType::f8e8m0 ? "saturate round_mode"
                                   : is_float8                 ? "saturate"
                                                               : "");
  attributes.push_back(Speller::to(type));
  op.finish("Cast", {op.input(0)}, std::move(attributes));
}

void spell_bernoulli(Speller& op) {
  Edge* chances = op.input(0);
  if (is_fp16_or_bf16(chances->inferred.type))
    chances = op("Cast", {chances}, {Speller::to(ElementType::f32)});
  Edge* drawn = op("RandomUniformLike", {chances}, op.given("seed"));
  op.finish("Cast", {op("Less", {drawn, chances})}, {Speller::to(op.node.outputs[0]->inferred.type)});
}

void spell_group_normalization(Speller& op) {
  Edge* shape = op("Shape", {op.input(0)});
  Edge* groups = op("Reshape", {op.input(0), op.list({0, op.node.integer("num_groups"), -1})});
  Edge *within = op.list({2}), *column = op.list({-1, 1});
  Edge* centred = op("Sub", {groups, op("ReduceMean", {groups, within})});
  Edge* variance = op("ReduceMean", {op("Mul", {centred, centred}), within});
  Edge* rows = op("Div", {centred, op("Sqrt", {op("Add", {variance, op.real(op.node.real("epsilon"))})})});
  // The scale and the bias were once given for each group, and now are for each channel.
  if (op.node.opset >= 21) rows = op("Reshape", {op("Reshape", {rows, shape}), op.list({0, 0, -1})});
  rows = op("Mul", {rows, op("Reshape", {op.input(1), column})});
  op.finish("Reshape", {op("Add", {rows, op("Reshape", {op.input(2), column})}), shape});
}

void spell_center_crop_pad(Speller& op) {
  Edge *wanted = op.as_int64(op.input(1)), *two = op.integer(2), *shape = op("Shape", {op.input(0)});
  Edge* axes = op.node.has("axes") ? op.list(Shape(op.node.integers("axes")))
                                   : op("Range", {op.integer(0), op("Size", {shape}), op.integer(1)});
  Edge* sizes = op("Gather", {shape, axes});
  Edge* padded_sizes = op("Max", {sizes, wanted});
  Edge* padding = op("Sub", {padded_sizes, sizes});
  Edge* before = op("Div", {padding, two});
  Edge* pads = op("Concat", {before, op("Sub", {padding, before})}, {{"axis", 0}});
  Edge* starts = op("Div", {op("Sub", {padded_sizes, wanted}), two});
  op.finish("Slice",
            {op("Pad", {op.input(0), pads, nullptr, axes}), starts, op("Add", {starts, wanted}), axes});
}

void spell_loss(Speller& op, Edge* log_probabilities) {
  Edge *targets = op.as_int64(op.input(1)), *classes = op.list({1}), *ignored = nullptr;
  if (op.node.has("ignore_index")) {
    ignored = op("Equal", {targets, op.integer(op.node.integer("ignore_index"))});
    targets = op("Where", {ignored, op.integer(0), targets});
  }
  Edge* picked =
      op("GatherElements", {log_probabilities, op("Unsqueeze", {targets, classes})}, {{"axis", 1}});
  Edge* losses = op("Neg", {op("Squeeze", {picked, classes})});
  Edge* weights = op.input(2) ? op("Gather", {op.input(2), targets}) : nullptr;
  if (weights) losses = op("Mul", {losses, weights});
  if (ignored) {
    losses = op("Where", {ignored, op.real(0), losses});
    weights = op("Where", {ignored, op.real(0), weights ? weights : op.real(1)});
  }
  const std::string_view reduction = op.node.text("reduction");
  const Attributes to_scalar{{"keepdims", 0}};
  if (reduction == "none") return op.finish("Identity", {losses});
  if (reduction == "sum") return op.finish("ReduceSum", {losses}, to_scalar);
  if (!weights) return op.finish("ReduceMean", {losses}, to_scalar);
  op.finish("Div", {op("ReduceSum", {losses}, to_scalar), op("ReduceSum", {weights}, to_scalar)});
}

void spell_likelihood_loss(Speller& op) { spell_loss(op, op.input(0)); }

void spell_cross_entropy_loss(Speller& op) {
  Edge* result = op.node.outputs.size() > 1 ? op.node.outputs[1] : op.graph.add_edge();
  spell_loss(op, op.into(result, "LogSoftmax", {op.input(0)}, {{"axis", 1}}));
}

/// A loop that captures the node's inputs, and carries its outputs.
void spell_sequence_map(Speller& op) {
  const Node& node = op.node;
  const Graph& source = node.graph("body");
  const auto body = std::make_shared<Graph>();
  Speller inner(*body, op.node);
  const auto add_input = [&](const char* name) {
    body->declared_inputs.push_back({name});
    return body->inputs.emplace_back(body->add_edge(name));
  };
  const auto add_output = [&](const char* name, Edge* edge) {
    body->declared_outputs.push_back({name});
    body->add_output(edge);
  };
  Edge* index = add_input("index");
  add_output("goes_on", add_input("condition"));
  Edges inputs{op("SequenceLength", {op.input(0)}), op.graph.add_constant(Tensor::scalar(true))};
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    add_input("earlier_items");
    inputs.push_back(
        op("SequenceEmpty", {}, {{"dtype", static_cast<int>(source.outputs[i]->inferred.type)}}));
  }
  for (size_t i = 0; i < 2; ++i) {
    body->declared_inputs[i].type = {ValueKind::tensor, i == 0 ? ElementType::i64 : ElementType::boolean};
    body->declared_inputs[i].type.shape.emplace();
  }

  GraphCopy copy(*body);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    Edge* captured = body->inputs.emplace_back(body->add_edge());
    const bool is_mapped =
        i < source.declared_inputs.size() && node.inputs[i]->inferred.kind == ValueKind::sequence;
    copy.identify(source.inputs[i], is_mapped ? inner("SequenceAt", {captured, index}) : captured);
  }
  for (const auto& each : source.nodes) body->add_node(copy.translated(*each));
  for (size_t i = 0; i < node.outputs.size(); ++i)
    add_output("items", inner("SequenceInsert", {body->inputs[2 + i], copy(source.outputs[i])}));

  Node loop = make_node("Loop", std::move(inputs), node.outputs, {{"body", body}});
  loop.name = node.name;
  loop.inputs.append(node.inputs);
  loop.capture_count = static_cast<uint32_t>(node.inputs.size());
  op.graph.add_node(std::move(loop));
}

/// ONNX Runtime has kernels for com.microsoft's operators of the same names, but only in f32, and without the
/// states after each token.
bool has_contrib_form(const Node& node) {
  const auto is_f32 = [](const Edge* edge) { return !edge || edge->inferred.type == ElementType::f32; };
  return is_one_of(node, "CausalConvWithState LinearAttention") && std::ranges::all_of(node.inputs, is_f32) &&
         node.outputs.size() == 2;
}

void spell_contrib_form(Speller& op) {
  const Node& node = op.node;
  Attributes attributes = op.given("activation dilation kv_num_heads q_num_heads scale update_rule");
  Node contrib = make_node(format_text("{}::{}", microsoft_domain, node.type), node.inputs, node.outputs,
                           std::move(attributes));
  // There, the heads of the keys follow from their width.
  if (node.has("v_num_heads") && node.integer("v_num_heads") > 0)
    contrib.set({"kv_num_heads", node.integer("v_num_heads")});
  contrib.name = node.name;
  op.graph.add_node(std::move(contrib));
}

struct Spelling {
  const char* type;
  void (*spell)(Speller&);
  int since = 13;  // before which axes were no inputs
};

constexpr Spelling spellings[] = {
    {"Bernoulli", spell_bernoulli},
    {"CastLike", spell_cast_like},
    {"CenterCropPad", spell_center_crop_pad},
    {"GroupNormalization", spell_group_normalization},
    {"HardSwish", spell_hard_swish},
    {"Mish", spell_mish},
    {"NegativeLogLikelihoodLoss", spell_likelihood_loss},
    {"ReduceLogSum", spell_log_sum, 28},
    {"ReduceLogSumExp", spell_log_sum_exp, 28},
    {"SequenceMap", spell_sequence_map},
    {"SoftmaxCrossEntropyLoss", spell_cross_entropy_loss},
    {"SwiGLU", spell_swiglu},
    {"Swish", spell_swish},
};

const Spelling* spelling_of(const Node& node) {
  const auto* found =
      std::ranges::find_if(spellings, [&](const Spelling& each) { return is_one_of(node, each.type); });
  return found != std::end(spellings) && node.opset >= found->since ? found : nullptr;
}

/// Whether ONNX Runtime runs the node only by inlining its function.
bool lacks_kernel(const Node& node) {
  if (is_one_of(node,
                "CausalConvWithState LinearAttention NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss"))
    return true;
  if (is_one_of(node, "Attention") && node.opset >= 25) return true;
  return is_one_of(node,
                   "Attention Elu Gelu HardSigmoid LeakyRelu MeanVarianceNormalization PRelu Selu Softplus "
                   "Softsign ThresholdedRelu") &&
         node.inputs[0]->inferred.type == ElementType::f64;
}

}  // namespace

void spell_out_functions(Graph& graph, std::set<std::string>& kept) {
  for (auto& node : std::exchange(graph.nodes, {})) {
    for_each_subgraph(*node, [&](Graph& subgraph) { spell_out_functions(subgraph, kept); });
    Speller speller(graph, *node);
    if (const Spelling* spelling = spelling_of(*node)) {
      spelling->spell(speller);
    } else if (has_contrib_form(*node)) {
      spell_contrib_form(speller);
    } else {
      if (lacks_kernel(*node)) kept.insert(node->type);
      graph.nodes.push_back(std::move(node));
    }
  }
  graph.prune();
}

}  // namespace lissom
