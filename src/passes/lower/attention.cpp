// Attention, matched by its core. The transposes and reshapes around it are views, and need no matching.
#include <cmath>

#include "passes/lower/rewrites.h"

namespace lissom {
namespace {

/// A scale that moves or merges changes where the scores overflow and underflow, so it must be near 1.
bool is_moderate(double scale) { return std::abs(scale) >= 0x1p-12 && std::abs(scale) <= 0x1p12; }

Declined attend(const Match& match, Rewriter& graph) {
  if (!may_be_f32(match["x"])) return not_f32;
  if (match["k"]->constant || match["v"]->constant) return "a constant operand is better packed once";
  const Edge* scores = match["scores"];
  const int64_t axis = match.node("p").integer("axis");
  const auto rank = static_cast<int64_t>(least_rank(match["p"]));
  if (axis != -1 && (rank == 0 || axis != rank - 1)) return "the softmax may not be over the last axis alone";

  const std::optional<double> factor = match["factor"] ? scalar_beside(match["factor"], scores) : 1;
  const std::optional<double> divisor = match["divisor"] ? scalar_beside(match["divisor"], scores) : 1;
  if (!factor || !divisor || !is_moderate(*factor) || !is_moderate(*divisor))
    return "the scale is not one moderate constant";
  return graph.fuse(
      match, "lissom::FusedAttention", {match["x"], match["k"], match["v"], match["mask"]},
      {{"scale", static_cast<float>(*factor / *divisor)}, {"zero_nan", match["undefined"] != nullptr}});
}

/// PyTorch gives the queries and the keys a root of the scale each.
Declined take_operand_scale(const Match& match, Rewriter& graph) {
  const Node& attention = match.root();
  const std::optional<double> factor = scalar_beside(match["factor"], match["unscaled"]);
  if (!factor || !is_moderate(*factor)) return "the scale is not one moderate constant";
  const auto scale = static_cast<float>(*factor * attention.real("scale"));
  Edges inputs = attention.inputs;
  inputs[match["q"] ? 1 : 0] = match["unscaled"];
  return graph.fuse(match, "lissom::FusedAttention", std::move(inputs),
                    {{"scale", scale}, {"zero_nan", attention.integer("zero_nan")}});
}

constexpr Rewrite attention_rules[] = {
    {"attention", "MatMul(p:Softmax(scores:MatMul(x, k)[ * factor][ / divisor][ + mask]), v)", attend,
     "lissom::FusedAttention"},
    {"attention",
     "MatMul(Where(undefined:IsNaN(p:Softmax(scores:MatMul(x, k)[ * factor][ / divisor][ + mask])), 0, p), "
     "v)",
     attend, "lissom::FusedAttention"},
    {"scaled queries", "FusedAttention(unscaled * factor, ...)", take_operand_scale,
     "lissom::FusedAttention"},
    {"scaled keys", "FusedAttention(q, unscaled * factor, ...)", take_operand_scale,
     "lissom::FusedAttention"},
};

}  // namespace

std::span<const Rewrite> attention_rewrites() { return attention_rules; }

}  // namespace lissom
