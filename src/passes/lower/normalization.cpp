// Layer and RMS normalisation spelt out of reductions. The core is recognised first, and then takes in the
// scale and the bias that follow it.
#include <algorithm>

#include "base/convert.h"
#include "passes/lower/rewrites.h"

namespace lissom {
namespace {

/// How many trailing axes a reduction of `x` covers while keeping them, or 0 if it does anything else.
int64_t trailing_axes(const Node& reduction, const Edge* x) {
  Shape axes = reduction.integers("axes");
  if (reduction.inputs.size() > 1) {
    if (!reduction.inputs[1]->constant) return 0;
    axes = converted(reduction.inputs[1]->constant->tensor, ElementType::i64).values<const int64_t>();
  }
  for (int64_t& axis : axes) {
    if (axis >= 0) axis -= static_cast<int64_t>(least_rank(x));
  }
  for (int64_t axis = -std::ssize(axes); axis < 0; ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) return 0;
  }
  return reduction.integer("keepdims") ? std::ssize(axes) : 0;
}

Declined normalize(const Match& match, Rewriter& graph) {
  Edge* x = match["x"];
  // RMSNormalization takes any type and returns that of its scale, so no guard would notice another one.
  if (!may_be_f32(x) || !may_be_f32(match["epsilon"])) return not_f32;
  const int64_t axes = trailing_axes(match.node("variance"), x);
  if (axes == 0 || (match["mean"] && trailing_axes(match.node("mean"), x) != axes)) {
    return "the means are not over the same trailing axes";
  }
  const std::optional<double> epsilon = scalar_beside(match["epsilon"], x);
  if (!epsilon) return "epsilon is not one constant";
  return graph.fuse(match, match["mean"] ? "LayerNormalization" : "RMSNormalization",
                    {x, graph.constant(Tensor::scalar(1.0F))},
                    {{"axis", -axes}, {"epsilon", static_cast<float>(*epsilon)}});
}

Declined take_parameter(const Match& match, Rewriter& graph) {
  const Edge* parameter = match["bias"] ? match["bias"] : match["scale"];
  if (!may_be_f32(match["x"]) || !may_be_f32(match["core"])) return not_f32;
  if (!parameter->constant) return "the parameter is not a constant";
  const Node& core = match.node("core");
  return graph.fuse(match, core.type, {match["x"], match["scale"], match["bias"]}, core.attributes);
}

constexpr const char* both = "LayerNormalization RMSNormalization";

constexpr Rewrite rewrites[] = {
    {"layer normalisation",
     "d:(x - mean:ReduceMean(x, ...)) / Sqrt(variance:ReduceMean(Pow(d, 2), ...) + epsilon)", normalize,
     both},
    {"layer normalisation",
     "d:(x - mean:ReduceMean(x, ...)) / Sqrt(variance:ReduceMean(d * d, ...) + epsilon)", normalize, both},
    {"RMS normalisation", "x / Sqrt(variance:ReduceMean(Pow(x, 2), ...) + epsilon)", normalize, both},
    {"RMS normalisation", "x * (1 / Sqrt(variance:ReduceMean(Pow(x, 2), ...) + epsilon))", normalize, both},
    {"RMS normalisation", "x * Reciprocal(Sqrt(variance:ReduceMean(Pow(x, 2), ...) + epsilon))", normalize,
     both},
    {"normalisation's scale", "core:LayerNormalization|RMSNormalization(x, 1) * scale", take_parameter, both},
    {"normalisation's bias", "core:LayerNormalization(x, scale) + bias", take_parameter, both},
};

}  // namespace

std::span<const Rewrite> normalization_rewrites() { return rewrites; }

}  // namespace lissom
