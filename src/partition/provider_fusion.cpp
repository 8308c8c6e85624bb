#include "partition/provider_fusion.h"

#include <algorithm>

#include "graph/graph_copy.h"
#include "ops/core/registry.h"
#include "passes/rewriting/fallback.h"
#include "passes/rewriting/rules.h"

namespace lissom {
namespace {

constexpr Declined not_float = "the type is not known to be float or float16";
constexpr Declined not_a_row = "a parameter is not a constant as long as the last axis";
constexpr Declined not_spelt_out = "the model names the operator itself";

bool is_gpu_float(const Edge* edge) {
  return edge->inferred.type == ElementType::f32 || edge->inferred.type == ElementType::f16;
}

bool is_row_of(const Edge* parameter, const Edge* x) {
  return parameter->constant && least_rank(parameter) == 1 && least_rank(x) > 0 &&
         parameter->inferred.dims->back() == x->inferred.dims->back();
}

/// Whether a normalisation covers the last axis alone, with a scale and a bias that are rows.
bool normalizes_rows(const Node& node) {
  const Edge* x = node.inputs[0];
  const int64_t axis = node.integer("axis");
  if (axis != -1 && (axis < 0 || axis + 1 != static_cast<int64_t>(least_rank(x)))) return false;
  return std::ranges::all_of(node.inputs.from(1), [&](const Edge* row) { return is_row_of(row, x); });
}

/// A provider cannot fall back, so a fused node must be valid at every shape.
bool may_need_fallback(const Node& fused) {
  if (!fused.domain.empty() || !is_gpu_float(fused.inputs[0])) return true;
  if (is_one_of(fused, "LayerNormalization RMSNormalization")) return !normalizes_rows(fused);
  return fused.inputs.size() > 1;
}

Declined as_skip_normalization(const Match& match, Rewriter& graph) {
  Edge *x = match["x"], *skip = match["skip"];
  const Node& root = match.root();
  if (!is_gpu_float(x)) return not_float;
  if (least_rank(x) != 3 || x->inferred.dims != skip->inferred.dims) return "the addends may differ in shape";
  if (root.outputs.size() > 1 || !normalizes_rows(root)) return "it does more than normalise rows";
  return graph.fuse(match, "com.microsoft::SkipLayerNormalization", {x, skip, match["scale"], match["bias"]},
                    {{"epsilon", root.real("epsilon")}});
}

Declined as_bias_gelu(const Match& match, Rewriter& graph) {
  if (!is_gpu_float(match["x"])) return not_float;
  if (match.root().text("approximate") != "none") return "it is the approximation";
  if (!is_row_of(match["bias"], match["x"])) return not_a_row;
  return graph.fuse(match, "com.microsoft::BiasGelu", {match["x"], match["bias"]});
}

Declined as_fast_gelu(const Match& match, Rewriter& graph) {
  if (!match.root().unfused) return not_spelt_out;
  if (match.root().text("approximate") != "tanh") return "it is not the approximation";
  return graph.fuse(match, "com.microsoft::FastGelu", {match["x"]});
}

Declined as_quick_gelu(const Match& match, Rewriter& graph) {
  if (!match.root().unfused) return not_spelt_out;
  return graph.fuse(match, "com.microsoft::QuickGelu", {match["x"]}, {{"alpha", match.root().real("alpha")}});
}

constexpr Rewrite contributed_fusions[] = {
    {"SkipLayerNormalization for a provider", "LayerNormalization(x + skip, scale, bias)",
     as_skip_normalization, "com.microsoft::SkipLayerNormalization"},
    {"BiasGelu for a provider", "Gelu(x + bias)", as_bias_gelu, "com.microsoft::BiasGelu"},
    {"FastGelu for a provider", "Gelu(x)", as_fast_gelu, "com.microsoft::FastGelu"},
    {"QuickGelu for a provider", "Swish(x)", as_quick_gelu, "com.microsoft::QuickGelu"},
};

}  // namespace

void fuse_for_provider(Graph& graph, const Provider& provider, const Options& options) {
  if (!options.rewrite || !provider.has_kernels()) return inline_fallbacks(graph);
  inline_fallbacks(graph, &may_need_fallback);
  RewritePass pass = {.keeps_inferred = true};
  for (const Rewrite& rewrite : contributed_fusions) {
    if (provider.has_kernel(rewrite.emits)) pass.rewrites.emplace_back(&rewrite, 1);
  }
  run_pass(graph, pass, options);
  inline_fallbacks(graph, [&](const Node& fused) {
    return !provider.has_kernel(qualified_name(fused.domain, fused.type));
  });
}

}  // namespace lissom
