// Activation functions that exporters spell out, each recognised as one vector operation.
#include "kernels/elementwise/vector_operation.h"
#include "passes/lower/rewrites.h"

namespace lissom {
namespace {

Declined fuse_as(UnaryOperation operation, const Match& match, Rewriter& graph) {
  if (!may_be_f32(match["x"])) return not_f32;
  return graph.fuse(match, "lissom::Activation", {match["x"]},
                    {{"function", static_cast<int>(operation.function)},
                     {"alpha", operation.alpha},
                     {"beta", operation.beta}});
}

template <Unary function>
Declined plain(const Match& match, Rewriter& graph) {
  return fuse_as({function}, match, graph);
}

Declined swish(const Match& match, Rewriter& graph) {
  const std::optional<double> alpha = match["alpha"] ? scalar_beside(match["alpha"], match["x"]) : 1;
  if (!alpha) return "the factor is not one constant";
  return fuse_as({Unary::swish, static_cast<float>(*alpha)}, match, graph);
}

Declined hard_swish(const Match& match, Rewriter& graph) {
  if (!match["gate"]) return fuse_as({Unary::hard_swish, 1.0F / 6, 0.5F}, match, graph);
  const Node& gate = match.node("gate");
  return fuse_as({Unary::hard_swish, gate.real("alpha"), gate.real("beta")}, match, graph);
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

constexpr const char* activation = "lissom::Activation";

constexpr Rewrite activation_rules[] = {
    {"filled operand", "Add|Sub|Mul|Div|Max|Min(fill:ConstantOfShape(shape), x)", broadcast_the_fill},
    {"filled operand", "Add|Sub|Mul|Div|Max|Min(x, fill:ConstantOfShape(shape))", broadcast_the_fill},
    {"gelu", "0.5 * x * (1 + Erf(x / 1.41421356))", plain<Unary::gelu>, activation},
    {"gelu", "0.5 * x * (1 + Erf(x * 0.70710678))", plain<Unary::gelu>, activation},
    {"gelu by tanh", "0.5 * x * (1 + Tanh(0.79788456 * (x + 0.044715 * Pow(x, 3))))", plain<Unary::gelu_tanh>,
     activation},
    {"gelu by tanh", "0.5 * x * (1 + Tanh(0.79788456 * (x + 0.044715 * x * x * x)))", plain<Unary::gelu_tanh>,
     activation},
    {"swish", "x * Sigmoid(x[ * alpha])", swish, activation},
    {"hard swish", "x * gate:HardSigmoid(x)", hard_swish, activation},
    {"hard swish", "x * Clip(x + 3, 0, 6) / 6", hard_swish, activation},
    {"hard swish", "x * (Clip(x + 3, 0, 6) / 6)", hard_swish, activation},
    {"hard swish", "x * Clip(x + 3, 0, 6) * 0.16666667", hard_swish, activation},
    {"softplus", "Max(0, x) + Log(1 + Exp(Neg(Abs([0 - ]x))))", plain<Unary::softplus>, activation},
    {"softplus", "Max(x, 0) + Log(1 + Exp(Neg(Abs(x[ - 0]))))", plain<Unary::softplus>, activation},
};

}  // namespace

std::span<const Rewrite> activation_rewrites() { return activation_rules; }

}  // namespace lissom
