// Gives the 8-bit GEMMs and convolutions that end in f32 their epilogue: activation(sums * scales + bias +
// residual).
#include "base/types/convert.h"
#include "kernels/elementwise/vector_operation.h"
#include "ops/quantized/fused_form.h"
#include "passes/lower/quantized/forms.h"

namespace lissom {
namespace {

bool convolves(const Node& gemm) { return family_of(gemm) == Family::convolution; }

const char* fused_type_of(const Node& gemm) {
  return convolves(gemm) ? "lissom::FusedConvInteger" : "lissom::FusedMatMulInteger";
}

bool is_single(const Edge* edge) { return edge->inferred.dims && product(*edge->inferred.dims) == Dim(1); }

/// The edge as the fused GEMM takes it, if it holds one value or one for each column; or else null.
Edge* by_column(Edge* edge, const Node& gemm, Rewriter& graph) {
  const std::optional<Dims>& dims = edge->inferred.dims;
  if (!convolves(gemm)) return dims && (dims->empty() || product(*dims) == dims->back()) ? edge : nullptr;
  if (!edge->constant) return nullptr;
  const Tensor& values = edge->constant->tensor;
  const Shape& filters = gemm.inputs[fused_input::b]->constant->tensor.shape();
  const bool along_channels = values.rank() + 1 >= filters.size() && values.size() == filters[0] &&
                              values.shape()[values.rank() + 1 - filters.size()] == filters[0];
  if (values.rank() > filters.size() || (values.size() != 1 && !along_channels)) return nullptr;
  return graph.constant(converted(values, values.type()).reshaped({values.size()}));
}

/// As dynamic quantisation writes it.
Declined fuse_scales(const Match& match, Rewriter& graph) {
  const Node& gemm = match.node("p");
  Edge *a_scale = match["a_scale"], *weights = gemm.inputs[1];
  if (match["real"]->inferred.type != ElementType::f32) return not_f32;
  if (convolves(gemm) ? !suits_integer_convolution(gemm, weights) : least_rank(weights) != 2)
    return "the weights are not a matrix, or filters that the 8-bit kernels take";
  Edge* b_scale = a_scale && !is_single(a_scale) ? nullptr : by_column(match["b_scale"], gemm, graph);
  if (!b_scale) return "the scales are not those of the columns";
  return graph.fuse(
      match, fused_type_of(gemm),
      {gemm.inputs[0], weights, a_scale, b_scale, input_or_null(gemm, 2), input_or_null(gemm, 3)},
      gemm.attributes);
}

Declined fuse_addend(const Match& match, Rewriter& graph) {
  const Node& gemm = match.node("p");
  if (gemm.integer("activation") != 0 || input_or_null(gemm, fused_input::residual))
    return "the epilogue has a residual or an activation already";
  Edges inputs = gemm.inputs;
  inputs.resize(fused_input::residual + 1, nullptr);
  Edge* other = match["other"];
  const std::optional<Dims>&own = match["p"]->inferred.dims, &added = other->inferred.dims;
  const bool may_be_bias =
      other->constant && !inputs[fused_input::bias] && !(convolves(gemm) && is_single(other));
  if (Edge* bias = may_be_bias ? by_column(other, gemm, graph) : nullptr) {
    inputs[fused_input::bias] = bias;
  } else if (other == match["p"] || (own && added && !may_equal(*own, *added))) {
    return "the addend is no bias, and no residual of the same shape";
  } else {
    inputs[fused_input::residual] = other;
  }
  return graph.fuse(match, fused_type_of(gemm), std::move(inputs), attributes_but_epilogue(gemm));
}

Declined fuse_integer_activation(const Match& match, Rewriter& graph) {
  const Node &gemm = match.node("p"), &node = match.root();
  if (gemm.integer("activation") != 0) return "the epilogue has an activation already";
  VectorOperation operation;
  if (!node.op->as_vector_operation || !node.op->as_vector_operation(node, operation) ||
      operation.binary != Binary::none) {
    return "it is not one vector operation";
  }
  Attributes attributes = attributes_but_epilogue(gemm);
  attributes.emplace_back("activation", static_cast<int>(operation.unary.function));
  attributes.emplace_back("alpha", operation.unary.alpha);
  attributes.emplace_back("beta", operation.unary.beta);
  return graph.fuse(match, fused_type_of(gemm), gemm.inputs, std::move(attributes));
}

#define SUMS "real:Cast(p:MatMulInteger|ConvInteger(a, ...))"
#define REALS "p:FusedMatMulInteger|FusedConvInteger(a, ...)"
constexpr const char* fused_integer_gemms =
    "lissom::FusedMatMulInteger@MatMulInteger|FusedMatMulInteger "
    "lissom::FusedConvInteger@ConvInteger|FusedConvInteger";

constexpr Rewrite quantized_rules[] = {
    {"integer GEMM's scales", SUMS " * a_scale * b_scale", fuse_scales, fused_integer_gemms},
    {"integer GEMM's scale", SUMS " * b_scale", fuse_scales, fused_integer_gemms},
    {"integer GEMM's addend", REALS " + other", fuse_addend, fused_integer_gemms},
    {"integer GEMM's activation",
     "Activation|Relu|Clip|LeakyRelu|Sigmoid|HardSigmoid|HardSwish|Swish|Gelu|Tanh|Softplus(" REALS ", ...)",
     fuse_integer_activation, fused_integer_gemms},
};
#undef SUMS
#undef REALS

}  // namespace

std::span<const Rewrite> quantized_rewrites() { return quantized_rules; }

}  // namespace lissom
