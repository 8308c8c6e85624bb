// Softmax, and layer and RMS normalisation, spelt out of reductions. The core of a normalisation is
// recognised first, and then takes in the scale and the bias that follow it.
#include <algorithm>

#include "base/types/convert.h"
#include "passes/canonicalize/rewrites.h"

namespace lissom {
namespace {

/// The axes of a reduction of `x` that keeps them, counted from the end. Empty if they are not known.
Shape kept_axes(const Node& reduction, const Edge* x) {
  if (!reduction.integer("keepdims")) return {};
  Shape axes = reduction.integers("axes");
  if (reduction.inputs.size() > 1) {
    if (!reduction.inputs[1]->constant) return {};
    axes = converted(reduction.inputs[1]->constant->tensor, ElementType::i64).values<const int64_t>();
  }
  for (int64_t& axis : axes) {
    if (axis >= 0) axis -= static_cast<int64_t>(least_rank(x));
    if (axis >= 0) return {};
  }
  return axes;
}

/// How many trailing axes it covers, or 0 if it does anything else.
int64_t trailing_axes(const Node& reduction, const Edge* x) {
  const Shape axes = kept_axes(reduction, x);
  for (int64_t axis = -std::ssize(axes); axis < 0; ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) return 0;
  }
  return std::ssize(axes);
}

/// RMSNormalization takes any type and returns that of its scale, so no guard would notice a mismatch.
bool may_have_type(const Edge* edge, ElementType type) {
  return edge->inferred.type == type || edge->inferred.type == ElementType::undefined;
}

Declined normalize(const Match& match, Rewriter& graph) {
  Edge* x = match["x"];
  const ElementType type = match["epsilon"]->inferred.type;
  if (!may_be_f32_or_f16(type) || !may_have_type(x, type)) return not_f32_or_f16;
  const int64_t axes = trailing_axes(match.node("variance"), x);
  if (axes == 0 || (match["mean"] && trailing_axes(match.node("mean"), x) != axes)) {
    return "the means are not over the same trailing axes";
  }
  const std::optional<double> epsilon = scalar_beside(match["epsilon"], x);
  if (!epsilon) return "epsilon is not one constant";
  return graph.fuse(match, match["mean"] ? "LayerNormalization" : "RMSNormalization",
                    {x, graph.constant(converted(Tensor::scalar(1.0F), type))},
                    {{"axis", -axes}, {"epsilon", static_cast<float>(*epsilon)}});
}

Declined take_parameter(const Match& match, Rewriter& graph) {
  const Edge* parameter = match["bias"] ? match["bias"] : match["scale"];
  if (!parameter->constant) return "the parameter is not a constant";
  const ElementType type = parameter->inferred.type;
  if (!may_be_f32_or_f16(type) || !may_have_type(match["x"], type) || !may_have_type(match["core"], type))
    return not_f32_or_f16;
  const Node& core = match.node("core");
  return graph.fuse(match, core.type, {match["x"], match["scale"], match["bias"]}, core.attributes);
}

Declined softmax(const Match& match, Rewriter& graph) {
  const Shape axes = kept_axes(match.node("most"), match["x"]);
  if (axes.size() != 1 || axes != kept_axes(match.node("total"), match["x"]))
    return "the reductions are not over the same one axis";
  return graph.fuse(match, match["e"] ? "Softmax" : "LogSoftmax", {match["x"]}, {{"axis", axes[0]}});
}

constexpr const char* both = "LayerNormalization RMSNormalization";

constexpr Rewrite normalization_rules[] = {
    {"layer normalisation",
     "d:(x - mean:ReduceMean(x, ...)) / Sqrt(variance:ReduceMean(Pow(d, 2), ...) + epsilon)", normalize,
     both},
    {"layer normalisation",
     "d:(x - mean:ReduceMean(x, ...)) / Sqrt(variance:ReduceMean(d * d, ...) + epsilon)", normalize, both},
    {"RMS normalisation", "x / Sqrt(variance:ReduceMean(Pow(x, 2), ...) + epsilon)", normalize, both},
    {"RMS normalisation", "x * (1 / Sqrt(variance:ReduceMean(Pow(x, 2), ...) + epsilon))", normalize, both},
    {"RMS normalisation", "x * Reciprocal(Sqrt(variance:ReduceMean(Pow(x, 2), ...) + epsilon))", normalize,
     both},
    {"softmax", "e:Exp(x - most:ReduceMax(x, ...)) / total:ReduceSum(e, ...)", softmax, "Softmax"},
    {"log softmax", "d:(x - most:ReduceMax(x, ...)) - Log(total:ReduceSum(Exp(d), ...))", softmax,
     "LogSoftmax"},
    {"normalisation's scale", "core:LayerNormalization|RMSNormalization(x, 1) * scale", take_parameter, both},
    {"normalisation's bias", "core:LayerNormalization(x, scale) + bias", take_parameter, both},
};

}  // namespace

std::span<const Rewrite> normalization_rewrites() { return normalization_rules; }

}  // namespace lissom
