// Folds what follows a GEMM or a convolution into its epilogue:
// activation((sums + shift) * scale + bias + residual).
#include <optional>
#include <utility>

#include "base/types/convert.h"
#include "kernels/elementwise/vector_operation.h"
#include "passes/lower/rewrites.h"
#include "passes/rewriting/channel_affine.h"

namespace lissom {
namespace {

/// A GEMM or a convolution, fused already or not, in the terms of the fused operators.
struct FusedLayer {
  const char* type = nullptr;
  Edges inputs;  // data, weights, bias, scale, residual, shift
  Attributes attributes;
  ChannelAxis axis;

  Edge*& bias() { return inputs[2]; }
  Edge*& scale() { return inputs[3]; }
  Edge*& residual() { return inputs[4]; }
  Edge*& shift() { return inputs[5]; }
};

Declined describe_gemm(const Node& node, FusedLayer& layer) {
  layer.type = "lissom::FusedMatMul";
  layer.attributes = {{"transB", node.has("transB") && node.integer("transB") != 0}};
  if (node.type != "Gemm") return applied;
  const Edge* c = layer.bias();
  const bool c_is_bias = !c || (node.real("beta") == 1 && layer.axis.column_of(c) &&
                                c->constant->tensor.size() == layer.axis.channels);
  const bool plain = node.real("alpha") == 1 && node.integer("transA") == 0 && layer.axis.least_rank == 2;
  return plain && c_is_bias ? applied : "the Gemm is not a plain MatMul with a bias";
}

Declined describe(const Node& node, FusedLayer& layer) {
  const std::optional<ChannelAxis> axis = ChannelAxis::of_result(node);
  if (!axis) return "the weights are not a constant matrix or constant filters";
  // The weights of a promoted node may have stayed narrow.
  if (node.inputs[1]->inferred.type != ElementType::f32 && node.outputs[0]->inferred.type != ElementType::f32)
    return not_f32;
  if (node.has("activation") && node.integer("activation") != 0)
    return "the epilogue has an activation already";
  layer.axis = *axis;
  layer.inputs = node.inputs;
  layer.inputs.resize(6, nullptr);
  if (family_of(node) == Family::gemm) return describe_gemm(node, layer);
  layer.type = family_of(node) == Family::convolution ? "lissom::FusedConv" : "lissom::FusedConvTranspose";
  layer.attributes = node.attributes;
  std::erase_if(layer.attributes, [](const Attribute& a) {
    return a.name == "activation" || a.name == "alpha" || a.name == "beta";
  });
  return applied;
}

Declined fuse(const Match& match, Rewriter& graph, FusedLayer& layer) {
  return graph.fuse(match, layer.type, std::move(layer.inputs), std::move(layer.attributes));
}

Edge* as_constant(const Column& column, const Shape& shape, Rewriter& graph) {
  return graph.constant(converted(Tensor::of<double>(shape, column), ElementType::f32));
}

Declined fuse_affine(const Match& match, Rewriter& graph, FusedLayer& layer, const ChannelAffine& next) {
  if (layer.residual()) return "it would have to come before the residual";
  ChannelAffine affine;
  const std::pair<Edge*&, Column&> terms[] = {
      {layer.shift(), affine.shift}, {layer.scale(), affine.scale}, {layer.bias(), affine.bias}};
  for (const auto& [edge, column] : terms) {
    if (!edge) continue;
    std::optional<Column> values = layer.axis.listed_in(edge);
    if (!values) return "the bias is not constant";
    column = std::move(*values);
  }
  if (!affine.append(next)) return "a folded constant would be out of range";
  for (const auto& [edge, column] : terms)
    edge = column.empty() ? nullptr : as_constant(column, {layer.axis.channels}, graph);
  return fuse(match, graph, layer);
}

Declined fuse_residual(const Match& match, Rewriter& graph, FusedLayer& layer) {
  if (layer.residual()) return "the epilogue has a residual already";
  Edge* other = match["other"];
  const std::optional<Dims>&own = match["p"]->inferred.dims, &added = other->inferred.dims;
  if (other == match["p"] || (own && added && !may_equal(*own, *added)))
    return "the addend is no residual of the same shape";
  layer.residual() = other;
  return fuse(match, graph, layer);
}

Declined fuse_arithmetic(const Match& match, Rewriter& graph) {
  FusedLayer layer;
  if (const Declined reason = describe(match.node("p"), layer)) return reason;
  ChannelAffine next;
  const Declined not_affine = read_affine(match.root(), match["p"], layer.axis, next);
  if (!not_affine) return fuse_affine(match, graph, layer, next);
  return match.root().type == "Add" ? fuse_residual(match, graph, layer) : not_affine;
}

/// A normalisation that no epilogue has taken becomes arithmetic, which shares a pass with its activation.
Declined spell_out_normalization(const Match& match, Rewriter& graph) {
  const Node& node = match.node("normalized");
  const std::optional<Dims>& dims = match["x"]->inferred.dims;
  if (match["x"]->inferred.type != ElementType::f32) return not_f32;
  if (match["normalized"]->uses > 1) return "it has other readers";
  if (!dims || dims->size() < 2 || !(*dims)[1].known()) return "the channels are not known";
  const ChannelAxis axis{(*dims)[1].value(), dims->size() - 2, dims->size()};
  ChannelAffine affine;
  if (const Declined reason = read_affine(node, match["x"], axis, affine)) return reason;
  Shape shape(dims->size() - 1, 1);
  shape[0] = axis.channels;
  Edges inputs = match.root().inputs;
  inputs[0] = match["x"];
  const auto then = [&](const char* type, const Column& column) {
    inputs[0] = graph.add(type, {inputs[0], as_constant(column, shape, graph)});
    inputs[0]->producer->name = node.label();
  };
  then("Add", affine.shift);
  then("Mul", affine.scale);
  then("Add", affine.bias);
  return graph.reconnect(match, std::move(inputs));
}

Declined fuse_activation(const Match& match, Rewriter& graph) {
  FusedLayer layer;
  if (const Declined reason = describe(match.node("p"), layer)) return reason;
  const Node& node = match.root();
  VectorOperation operation;
  if (!node.op->as_vector_operation || !node.op->as_vector_operation(node, operation) ||
      operation.binary != Binary::none) {
    return "it is not one vector operation";
  }
  layer.attributes.emplace_back("activation", static_cast<int>(operation.unary.function));
  layer.attributes.emplace_back("alpha", operation.unary.alpha);
  layer.attributes.emplace_back("beta", operation.unary.beta);
  return fuse(match, graph, layer);
}

#define LAYER "p:MatMul|Gemm|Conv|ConvTranspose|FusedMatMul|FusedConv|FusedConvTranspose(x, ...)"
#define ACTIVATIONS \
  "Activation|Relu|Clip|LeakyRelu|Sigmoid|HardSigmoid|HardSwish|Swish|Gelu|Tanh|Softplus|Exp"
constexpr const char* fused_layers =
    "lissom::FusedMatMul@MatMul|Gemm lissom::FusedConv@Conv lissom::FusedConvTranspose@ConvTranspose";

constexpr Rewrite epilogue_rules[] = {
    {"bias or residual", LAYER " + other", fuse_arithmetic, fused_layers},
    {"scale", LAYER " * other", fuse_arithmetic, fused_layers},
    {"bias or scale", "Sub|Div(" LAYER ", other)", fuse_arithmetic, fused_layers},
    {"batch normalisation", "BatchNormalization(" LAYER ", ...)", fuse_arithmetic, fused_layers},
    {"activation", ACTIVATIONS "(" LAYER ", ...)", fuse_activation, fused_layers},
    {"activated batch normalisation", ACTIVATIONS "(normalized:BatchNormalization(x, ...), ...)",
     spell_out_normalization, "Add Mul"},
};
#undef ACTIVATIONS
#undef LAYER

}  // namespace

std::span<const Rewrite> epilogue_rewrites() { return epilogue_rules; }

}  // namespace lissom
