// Folds what follows a product into its epilogue:
// activation((product + shift) * scale + bias + residual).
#include <algorithm>
#include <cmath>

#include "base/reciprocal.h"
#include "base/types/convert.h"
#include "kernels/elementwise/vector_operation.h"
#include "ops/core/operator.h"
#include "passes/lower/channel_affine.h"
#include "passes/lower/rewrites.h"

namespace lissom {
namespace {

/// A matrix product or a convolution, fused already or not, in the terms of the fused operators.
struct Producer {
  const char* fused_type = nullptr;
  Edges inputs;  // data, weights, bias, scale, residual, shift
  Attributes attributes;
  int64_t channels = 0;
  size_t axes_after_channels = 0;
  size_t least_rank = 0;  // of the result

  Edge*& bias() { return inputs[2]; }
  Edge*& scale() { return inputs[3]; }
  Edge*& residual() { return inputs[4]; }
  Edge*& shift() { return inputs[5]; }
};

/// A constant with one value for each channel, or one for all, as a value for each.
std::optional<Column> per_channel(const Edge* edge, int64_t channels, size_t axes_after, size_t result_rank) {
  if (!edge->constant || edge->inferred.type != ElementType::f32) return std::nullopt;
  const Tensor& tensor = edge->constant->tensor;
  const size_t rank = tensor.rank();
  const bool along_channels =
      rank > axes_after && tensor.shape()[rank - 1 - axes_after] == channels && tensor.size() == channels;
  if (rank > result_rank || (tensor.size() != 1 && !along_channels)) return std::nullopt;
  Column values(tensor.size());
  convert(values.data(), ElementType::f64, tensor.data(), tensor.type(), tensor.size());
  values.resize(channels, values[0]);
  return values;
}

std::optional<Column> per_channel(const Edge* edge, const Producer& product) {
  return per_channel(edge, product.channels, product.axes_after_channels, product.least_rank);
}

Declined describe_matrix_product(const Node& node, const Shape& weights, Producer& product) {
  if (weights.size() != 2) return "the weights are not a matrix";
  const bool transposed = node.has("transB") && node.integer("transB") != 0;
  product.fused_type = "lissom::FusedMatMul";
  product.attributes = {{"transB", transposed}};
  product.channels = weights[transposed ? 0 : 1];
  product.least_rank = std::max<size_t>(least_rank(node.inputs[0]), 1);
  if (node.type != "Gemm") return applied;
  const Edge* c = product.bias();
  const bool c_is_bias = !c || (node.real("beta") == 1 && per_channel(c, product) &&
                                c->constant->tensor.size() == product.channels);
  const bool plain = node.real("alpha") == 1 && node.integer("transA") == 0 && product.least_rank == 2;
  return plain && c_is_bias ? applied : "the Gemm is not a plain product with a bias";
}

Declined describe_convolution(const Node& node, const Shape& weights, Producer& product) {
  const bool transposed = family_of(node) == Family::transposed_convolution;
  const int64_t groups = node.integer("group");
  if (weights.size() < 3 || groups < 1 || (transposed && groups > weights[0]))
    return "the weights are not filters";
  product.fused_type = transposed ? "lissom::FusedConvTranspose" : "lissom::FusedConv";
  product.attributes = node.attributes;
  std::erase_if(product.attributes, [](const Attribute& a) {
    return a.name == "activation" || a.name == "alpha" || a.name == "beta";
  });
  product.channels = transposed ? weights[1] * groups : weights[0];
  product.axes_after_channels = weights.size() - 2;
  product.least_rank = weights.size();
  return applied;
}

Declined describe(const Node& node, Producer& product) {
  const Edge* weights = node.inputs[1];
  if (!weights->constant || weights->constant->tensor.size() == 0) return "the weights are not constant";
  // The weights of a promoted node may have stayed narrow.
  if (weights->inferred.type != ElementType::f32 && node.outputs[0]->inferred.type != ElementType::f32)
    return not_f32;
  if (node.has("activation") && node.integer("activation") != 0)
    return "the product has an activation already";
  product.inputs = node.inputs;
  product.inputs.resize(6, nullptr);
  const bool convolves = family_of(node) != Family::gemm;
  return (convolves ? describe_convolution : describe_matrix_product)(node, weights->constant->tensor.shape(),
                                                                      product);
}

Declined fuse(const Match& match, Rewriter& graph, Producer& product) {
  return graph.fuse(match, product.fused_type, std::move(product.inputs), std::move(product.attributes));
}

/// Extends the product's arithmetic on each channel. `extend` returns false if it cannot.
Declined fuse_affine(const Match& match, Rewriter& graph, Producer& product,
                     FunctionRef<bool(ChannelAffine&)> extend) {
  if (product.residual()) return "it would have to come before the residual";
  ChannelAffine affine;
  const std::pair<Edge*&, Column&> terms[] = {
      {product.shift(), affine.shift}, {product.scale(), affine.scale}, {product.bias(), affine.bias}};
  for (const auto& [edge, column] : terms) {
    if (!edge) continue;
    std::optional<Column> values = per_channel(edge, product.channels, 0, 2);
    if (!values) return "the bias is not constant";
    column = std::move(*values);
  }
  if (!extend(affine)) return "a folded constant would be out of range";
  for (const auto& [edge, column] : terms) {
    edge = column.empty()
               ? nullptr
               : graph.constant(converted(Tensor::of<double>({product.channels}, column), ElementType::f32));
  }
  return fuse(match, graph, product);
}

Declined fuse_arithmetic(const Match& match, Rewriter& graph) {
  Producer product;
  if (const Declined reason = describe(match.node("p"), product)) return reason;
  const std::string& op = match.root().type;
  Edge* other = match["other"];
  if (std::optional<Column> column = per_channel(other, product)) {
    if (op == "Div" && !std::ranges::all_of(*column, has_exact_reciprocal))
      return "the divisor has no exact reciprocal";
    for (double& value : *column) value = op == "Sub" ? -value : op == "Div" ? 1 / value : value;
    return fuse_affine(match, graph, product, [&](ChannelAffine& affine) {
      return op == "Mul" || op == "Div" ? affine.multiply(*column) : affine.add(*column);
    });
  }
  if (op != "Add") return "the other operand is not a constant for each channel";
  if (product.residual()) return "the product has a residual already";
  const std::optional<Dims>&own = match["p"]->inferred.dims, &added = other->inferred.dims;
  if (other == match["p"] || (own && added && !may_equal(*own, *added)))
    return "the addend is no residual of the same shape";
  product.residual() = other;
  return fuse(match, graph, product);
}

bool is_training(const Node& normalization) {
  return normalization.outputs.size() > 1 ||
         (normalization.has("training_mode") && normalization.integer("training_mode") != 0);
}

/// A batch normalisation as (x - mean) * factor + offset.
struct Standardization {
  Column factor, offset, mean;
};

std::optional<Standardization> standardization_of(const Node& node, int64_t channels) {
  Column parameters[4];  // scale, bias, mean, variance
  for (size_t i = 0; i < 4; ++i) {
    const Edge* edge = node.inputs[i + 1];
    std::optional<Column> column = per_channel(edge, channels, 0, 1);
    if (!column || edge->constant->tensor.size() != channels) return std::nullopt;
    parameters[i] = std::move(*column);
  }
  auto& [factor, offset, mean, variance] = parameters;
  for (int64_t i = 0; i < channels; ++i) factor[i] /= std::sqrt(variance[i] + node.real("epsilon"));
  return Standardization{std::move(factor), std::move(offset), std::move(mean)};
}

Declined fuse_batch_normalization(const Match& match, Rewriter& graph) {
  Producer product;
  if (const Declined reason = describe(match.node("p"), product)) return reason;
  const bool rank_known = product.axes_after_channels > 0 || least_rank(match["p"]) > 0;
  if (is_training(match.root()) || !rank_known || product.least_rank != product.axes_after_channels + 2) {
    return "it is not an inference over the product's channels";
  }
  std::optional<Standardization> terms = standardization_of(match.root(), product.channels);
  if (!terms) return "a parameter is not constant";
  for (double& mean : terms->mean) mean = -mean;
  return fuse_affine(match, graph, product, [&](ChannelAffine& affine) {
    return affine.add(terms->mean) && affine.multiply(terms->factor) && affine.add(terms->offset);
  });
}

/// A normalisation that no product has taken becomes arithmetic, which shares a pass with its activation.
Declined spell_out_normalization(const Match& match, Rewriter& graph) {
  const Node& node = match.node("normalized");
  const std::optional<Dims>& dims = match["x"]->inferred.dims;
  if (match["x"]->inferred.type != ElementType::f32) return not_f32;
  if (is_training(node) || match["normalized"]->uses > 1) return "it has other results or readers";
  if (!dims || dims->size() < 2 || !(*dims)[1].known()) return "the channels are not known";
  Shape shape(dims->size() - 1, 1);
  shape[0] = (*dims)[1].value();
  const std::optional<Standardization> terms = standardization_of(node, shape[0]);
  if (!terms) return "a parameter is not constant";
  Edges inputs = match.root().inputs;
  inputs[0] = match["x"];
  const auto then = [&](const char* type, const Column& column) {
    inputs[0] = graph.add(
        type, {inputs[0], graph.constant(converted(Tensor::of<double>(shape, column), ElementType::f32))});
    inputs[0]->producer->name = node.label();
  };
  then("Sub", terms->mean);
  then("Mul", terms->factor);
  then("Add", terms->offset);
  return graph.reconnect(match, std::move(inputs));
}

Declined fuse_activation(const Match& match, Rewriter& graph) {
  Producer product;
  if (const Declined reason = describe(match.node("p"), product)) return reason;
  const Node& node = match.root();
  VectorOperation operation;
  if (!node.op->as_vector_operation || !node.op->as_vector_operation(node, operation) ||
      operation.binary != Binary::none) {
    return "it is not one vector operation";
  }
  product.attributes.emplace_back("activation", static_cast<int>(operation.unary.function));
  product.attributes.emplace_back("alpha", operation.unary.alpha);
  product.attributes.emplace_back("beta", operation.unary.beta);
  return fuse(match, graph, product);
}

#define PRODUCT "p:MatMul|Gemm|Conv|ConvTranspose|FusedMatMul|FusedConv|FusedConvTranspose(x, ...)"
#define ACTIVATIONS \
  "Activation|Relu|Clip|LeakyRelu|Sigmoid|HardSigmoid|HardSwish|Swish|Gelu|Tanh|Softplus|Exp"
constexpr const char* fused_products =
    "lissom::FusedMatMul@MatMul|Gemm lissom::FusedConv@Conv lissom::FusedConvTranspose@ConvTranspose";

constexpr Rewrite epilogue_rules[] = {
    {"bias or residual", PRODUCT " + other", fuse_arithmetic, fused_products},
    {"scale", PRODUCT " * other", fuse_arithmetic, fused_products},
    {"bias or scale", "Sub|Div(" PRODUCT ", other)", fuse_arithmetic, fused_products},
    {"batch normalisation", "BatchNormalization(" PRODUCT ", ...)", fuse_batch_normalization, fused_products},
    {"activation", ACTIVATIONS "(" PRODUCT ", ...)", fuse_activation, fused_products},
    {"activated batch normalisation", ACTIVATIONS "(normalized:BatchNormalization(x, ...), ...)",
     spell_out_normalization, "Sub Mul Add"},
};
#undef ACTIVATIONS
#undef PRODUCT

}  // namespace

std::span<const Rewrite> epilogue_rewrites() { return epilogue_rules; }

}  // namespace lissom
