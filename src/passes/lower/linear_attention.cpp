// Linear attention takes in the normalisation of its queries and keys, which it gathers anyway.
#include <cmath>

#include "ops/core/schema.h"
#include "passes/lower/rewrites.h"

namespace lissom {
namespace {

/// Whether `result`, shaped as `x`, is that with each run of `depth` elements scaled to length 1.
bool normalizes_heads(const Edge* x, const Node& norm, const Edge* result, int64_t depth) {
  const std::optional<Dims>&dims = x->inferred.dims, &heads = norm.inputs[0]->inferred.dims;
  if (!dims || !heads || heads->empty() || result->inferred.dims != dims) return false;
  const int64_t axis = norm.integer("axis");
  return norm.integer("p") == 2 && (axis == -1 || axis == std::ssize(*heads) - 1) && heads->back() == depth;
}

Declined take_normalizations(const Match& match, Rewriter& graph) {
  Node& root = match.root();
  if (root.domain != microsoft_domain || root.integer("state_window") != 0)
    return "it has other heads or states";
  if (match["q"]->inferred.type != ElementType::f32) return not_f32;
  const int64_t heads = root.integer("q_num_heads");
  const std::optional<Dims>& dims = match["q"]->inferred.dims;
  const int64_t depth =
      least_rank(match["q"]) == 3 && dims->back().known() && heads > 0 ? dims->back().value() / heads : 0;
  if (depth == 0 || !normalizes_heads(match["q"], match.node("q_norm"), match["unit_q"], depth) ||
      !normalizes_heads(match["k"], match.node("k_norm"), root.inputs[1], depth))
    return "it is not proven that each head is normalised";
  float scale = root.real("scale") != 0 ? root.real("scale") : 1 / std::sqrt(static_cast<float>(depth));
  if (match["factor"]) scale *= static_cast<float>(scalar_beside(match["factor"], match["q"]).value_or(0));
  if (!std::isnormal(scale)) return "the queries' factor is not one usual number";

  Node fused = make_node("lissom::UnitLinearAttention", root.inputs, root.outputs,
                         {{"kv_num_heads", root.integer("kv_num_heads")},
                          {"q_num_heads", heads},
                          {"scale", scale},
                          *root.find_attribute("update_rule")});
  fused.name = root.name;
  root = std::move(fused);
  Edges inputs = root.inputs;
  inputs[0] = match["q"];
  inputs[1] = match["k"];
  return graph.reconnect(match, std::move(inputs));
}

constexpr Rewrite linear_attention_rules[] = {
    {"normalised linear attention",
     "LinearAttention(unit_q:Reshape(q_norm:LpNormalization(Reshape(q, ...)), ...)[ * factor], "
     "Reshape(k_norm:LpNormalization(Reshape(k, ...)), ...), ...)",
     take_normalizations, "lissom::UnitLinearAttention"},
};

}  // namespace

std::span<const Rewrite> linear_attention_rewrites() { return linear_attention_rules; }

}  // namespace lissom
