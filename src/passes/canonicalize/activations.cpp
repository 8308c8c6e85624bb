// Activation functions that exporters spell out.
#include <string>
#include <utility>

#include "kernels/elementwise/vector_operation.h"
#include "passes/canonicalize/rewrites.h"

namespace lissom {
namespace {

Declined fuse_as(const char* type, const Match& match, Rewriter& graph, Attributes attributes = {}) {
  if (!may_be_f32_or_f16(computed_type(match))) return not_f32_or_f16;
  return graph.fuse(match, type, {match["x"]}, std::move(attributes));
}

Declined gelu(const Match& match, Rewriter& graph) { return fuse_as("Gelu", match, graph); }

Declined gelu_by_tanh(const Match& match, Rewriter& graph) {
  return fuse_as("Gelu", match, graph, {{"approximate", std::string("tanh")}});
}

Declined softplus(const Match& match, Rewriter& graph) { return fuse_as("Softplus", match, graph); }

Declined swish(const Match& match, Rewriter& graph) {
  const std::optional<double> alpha = match["alpha"] ? scalar_beside(match["alpha"], match["x"]) : 1;
  if (!alpha) return "the factor is not one constant";
  return fuse_as("Swish", match, graph, {{"alpha", static_cast<float>(*alpha)}});
}

Declined hard_swish(const Match& match, Rewriter& graph) { return fuse_as("HardSwish", match, graph); }

/// ONNX's HardSwish has no parameters, so a gate with other ones needs an internal operator.
Declined gate_by_hard_sigmoid(const Match& match, Rewriter& graph) {
  const float alpha = match.node("gate").real("alpha"), beta = match.node("gate").real("beta");
  if (alpha == 1.0F / 6 && beta == 0.5F) return hard_swish(match, graph);
  return fuse_as("lissom::Activation", match, graph,
                 {{"function", static_cast<int>(Unary::hard_swish)}, {"alpha", alpha}, {"beta", beta}});
}

/// Exporters write `max(0, x)` with zeros_like(x), which would hide the number from formulas.
Declined broadcast_the_fill(const Match& match, Rewriter& graph) {
  const Edge* x = match["x"];
  const Node* shape = match["shape"]->producer;
  const bool shape_of_x = shape && shape->type == "Shape" && shape->domain.empty() && shape->inputs[0] == x &&
                          !shape->has("end") && (!shape->has("start") || shape->integer("start") == 0);
  if (!shape_of_x && !(x->inferred.dims && x->inferred.dims == match["fill"]->inferred.dims))
    return "the shapes may differ";
  const Node& fill = match.node("fill");
  const Tensor value = fill.has("value") ? fill.tensor("value") : Tensor::scalar(0.0F);
  if (value.size() != 1) return "the fill is not one value";
  Edges inputs = match.root().inputs;
  inputs[inputs[0] == match["fill"] ? 0 : 1] = graph.constant(value.reshaped({}));
  return graph.reconnect(match, std::move(inputs));
}

constexpr Rewrite activation_rules[] = {
    {"filled operand", "Add|Sub|Mul|Div|Max|Min(fill:ConstantOfShape(shape), x)", broadcast_the_fill},
    {"filled operand", "Add|Sub|Mul|Div|Max|Min(x, fill:ConstantOfShape(shape))", broadcast_the_fill},
    {"gelu", "0.5 * x * (1 + Erf(x / 1.41421356))", gelu, "Gelu"},
    {"gelu", "0.5 * x * (1 + Erf(x * 0.70710678))", gelu, "Gelu"},
    {"gelu by tanh", "0.5 * x * (1 + Tanh(0.79788456 * (x + 0.044715 * Pow(x, 3))))", gelu_by_tanh, "Gelu"},
    {"gelu by tanh", "0.5 * x * (1 + Tanh(0.79788456 * (x + 0.044715 * x * x * x)))", gelu_by_tanh, "Gelu"},
    {"swish", "x * Sigmoid(x[ * alpha])", swish, "Swish"},
    {"hard swish", "x * gate:HardSigmoid(x)", gate_by_hard_sigmoid, "HardSwish lissom::Activation"},
    {"hard swish", "x * Clip(x + 3, 0, 6) / 6", hard_swish, "HardSwish"},
    {"hard swish", "x * (Clip(x + 3, 0, 6) / 6)", hard_swish, "HardSwish"},
    {"hard swish", "x * Clip(x + 3, 0, 6) * 0.16666667", hard_swish, "HardSwish"},
    {"softplus", "Max(0, x) + Log(1 + Exp(Neg(Abs([0 - ]x))))", softplus, "Softplus"},
    {"softplus", "Max(x, 0) + Log(1 + Exp(Neg(Abs(x[ - 0]))))", softplus, "Softplus"},
};

}  // namespace

std::span<const Rewrite> activation_rewrites() { return activation_rules; }

}  // namespace lissom
