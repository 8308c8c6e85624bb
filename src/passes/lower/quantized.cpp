// Puts the products of quantised models on the 8-bit product, with what follows them as its epilogue.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "base/element_traits.h"
#include "kernels/vector_operation.h"
#include "ops/core/operator.h"
#include "passes/lower/rewrites.h"

namespace lissom {
namespace {

using enum ElementType;

constexpr const char* fused = "lissom::FusedMatMulInteger";
constexpr size_t bias_input = 6, residual_input = 7;

Edge* input_or_null(const Node& node, size_t i) { return i < node.inputs.size() ? node.inputs[i] : nullptr; }
int64_t integer_or(const Node& node, const char* name, int64_t otherwise) {
  return node.has(name) ? node.integer(name) : otherwise;
}

bool is_single(const Edge* edge) { return edge->facts.dims && product(*edge->facts.dims) == Dim(1); }

/// Whether the edge is known to hold one value, or a row of them.
bool is_row(const Edge* edge) {
  const std::optional<Dims>& dims = edge->facts.dims;
  return dims && (dims->empty() || product(*dims) == dims->back());
}

// Dynamic quantisation: Cast(MatMulInteger(a, b)) * (a's scale * b's scale) + bias + residual.

Declined fuse_scales(const Match& match, Rewriter& graph) {
  const Node& product = match.node("p");
  Edge *a_scale = match["a_scale"], *b_scale = match["b_scale"];
  if (match["real"]->facts.type != f32) return not_f32;
  if (least_rank(product.inputs[1]) != 2) return "the weights are not a matrix";
  if ((a_scale && !is_single(a_scale)) || !is_row(b_scale)) return "the scales are not those of the columns";
  return graph.fuse(match, fused,
                    {product.inputs[0], product.inputs[1], a_scale, b_scale, input_or_null(product, 2),
                     input_or_null(product, 3)});
}

Declined fuse_addend(const Match& match, Rewriter& graph) {
  const Node& product = match.node("p");
  if (product.integer("activation") != 0 || input_or_null(product, residual_input))
    return "the product has a residual or an activation already";
  Edges inputs = product.inputs;
  inputs.resize(residual_input + 1, nullptr);
  Edge* other = match["other"];
  const std::optional<Dims>&own = match["p"]->facts.dims, &added = other->facts.dims;
  if (other->constant && is_row(other) && !inputs[bias_input]) {
    inputs[bias_input] = other;
  } else if (other == match["p"] || (own && added && !may_equal(*own, *added))) {
    return "the addend is no bias, and no residual of the same shape";
  } else {
    inputs[residual_input] = other;
  }
  return graph.fuse(match, fused, std::move(inputs));
}

Declined fuse_integer_activation(const Match& match, Rewriter& graph) {
  const Node &product = match.node("p"), &node = match.root();
  if (product.integer("activation") != 0) return "the product has an activation already";
  VectorOperation operation;
  if (!node.op->as_vector_operation || !node.op->as_vector_operation(node, operation) ||
      operation.binary != Binary::none) {
    return "it is not one vector operation";
  }
  return graph.fuse(match, fused, product.inputs,
                    {{"activation", static_cast<int>(operation.unary.function)},
                     {"alpha", operation.unary.alpha},
                     {"beta", operation.unary.beta}});
}

// Static quantisation (QDQ): a product whose operands come from DequantizeLinear.

/// The inputs of a QuantizeLinear or DequantizeLinear between f32 and integers, with constant parameters.
struct Linear {
  Edge* data;
  Edge* scale;
  Edge* zero;  // may be null
};

bool is_constant_like(const Edge* zero, const Tensor& scale) {
  if (!zero->constant) return false;
  const Tensor& tensor = zero->constant->tensor;
  return tensor.shape() == scale.shape() || (tensor.size() == 1 && scale.size() == 1 && tensor.rank() <= 1);
}

/// The parameters must be single, or else run along `axis` of constant data.
std::optional<Linear> linear_inputs(const Node* node, std::string_view type,
                                    std::optional<int64_t> axis = {}) {
  if (!node || !node->op || node->op->name != type || integer_or(*node, "block_size", 0) != 0 ||
      integer_or(*node, "precision", 0) != 0)
    return std::nullopt;
  const Linear linear{node->inputs[0], node->inputs[1], input_or_null(*node, 2)};
  const Edge* real = type == "QuantizeLinear" ? linear.data : node->outputs[0];
  if (real->facts.type != f32 || linear.scale->facts.type != f32 || !linear.scale->constant)
    return std::nullopt;
  const Tensor& scale = linear.scale->constant->tensor;
  if (scale.rank() > 1 || (linear.zero && !is_constant_like(linear.zero, scale))) return std::nullopt;
  if (scale.size() == 1) return linear;
  if (!axis || !linear.data->constant) return std::nullopt;
  const Shape& shape = linear.data->constant->tensor.shape();
  const int64_t given = integer_or(*node, "axis", 1), rank = std::ssize(shape);
  const bool along_axis =
      *axis < rank && (given == *axis || given == *axis - rank) && shape[*axis] == scale.size();
  return along_axis ? std::optional(linear) : std::nullopt;
}

bool holds_bytes(const Edge* edge) { return edge->facts.type == i8 || edge->facts.type == u8; }

/// The two factors of a product, if they are dequantised bytes and the second is a constant.
struct Factors {
  static std::optional<Factors> of(const Node& product, int64_t channel_axis) {
    const auto a = linear_inputs(product.inputs[0]->producer, "DequantizeLinear");
    const auto b = linear_inputs(product.inputs[1]->producer, "DequantizeLinear", channel_axis);
    if (!a || !b || !holds_bytes(a->data) || !holds_bytes(b->data) || !b->data->constant) return std::nullopt;
    const Tensor& weights = b->data->constant->tensor;
    if (weights.rank() < 2 || weights.size() == 0) return std::nullopt;
    const int64_t channels = weights.shape()[channel_axis];
    // Longer sums might not fit in 32 bits beside a bias.
    if (weights.size() / channels > 1 << 14) return std::nullopt;
    return Factors{*a, *b, channels, weights.rank()};
  }

  /// The bias in the units of the sums, if it is a dequantised int32 in those units.
  Edge* integer_bias(const Edge* real) const {
    const auto bias = linear_inputs(real->producer, "DequantizeLinear", 0);
    if (!bias || !bias->data->constant || bias->data->facts.type != i32 ||
        bias->data->constant->tensor.shape() != Shape{channels})
      return nullptr;
    const auto at = [](const Edge* edge, int64_t i) {
      const Tensor& tensor = edge->constant->tensor;
      double value = 0;
      convert(&value, f64, static_cast<const char*>(tensor.data()) + (tensor.size() > 1 ? 4 * i : 0),
              tensor.type(), 1);
      return value;
    };
    for (int64_t i = 0; i < channels; ++i) {
      const double unit = at(a.scale, 0) * at(b.scale, i);
      const bool fits = std::fabs(at(bias->scale, i) - unit) <= 2e-7 * std::fabs(unit) &&
                        std::fabs(at(bias->data, i)) < 0x1p30;
      if (!fits || (bias->zero && (bias->zero->facts.type != i32 || at(bias->zero, i) != 0))) return nullptr;
    }
    return bias->data;
  }

  /// As QLinearConv and QGemm start their inputs.
  Edges inputs(Rewriter& graph) const {
    const auto zero = [&](const Linear& linear) {
      return linear.zero ? linear.zero
                         : graph.constant(converted(Tensor::scalar(0), linear.data->facts.type));
    };
    return {a.data, a.scale, zero(a), b.data, b.scale, zero(b)};
  }

  Linear a, b;
  int64_t channels;
  size_t rank;
};

constexpr Declined not_quantized = "the factors are not dequantised bytes with constant weights";
constexpr Declined other_units = "the bias is not in the units of the sums";

Declined lower_convolution(const Match& match, Rewriter& graph) {
  const Node& conv = match.node("p");
  const auto factors = Factors::of(conv, 0);
  if (!factors) return not_quantized;
  const auto y = linear_inputs(&match.root(), "QuantizeLinear");
  if (!y || !y->zero || !holds_bytes(y->zero)) return "the result is not quantised to bytes as a whole";
  if (match["p"]->uses > 1) return "other nodes need the real result";
  Edge* bias = input_or_null(conv, 2);
  if (bias && !(bias = factors->integer_bias(bias))) return other_units;
  Edges inputs = factors->inputs(graph);
  for (Edge* input : {y->scale, y->zero, bias}) inputs.push_back(input);
  return graph.replace(match, graph.add("QLinearConv", std::move(inputs), conv.attributes));
}

Declined lower_gemm(const Match& match, Rewriter& graph) {
  const Node& gemm = match.root();
  const bool transposed = gemm.integer("transB") != 0;
  const auto factors = Factors::of(gemm, transposed ? 0 : 1);
  if (!factors || factors->rank != 2 || least_rank(factors->a.data) != 2) return not_quantized;
  if (gemm.real("alpha") != 1 || gemm.real("beta") != 1) return "the Gemm scales its terms";
  Edge* bias = input_or_null(gemm, 2);
  if (bias && !(bias = factors->integer_bias(bias))) return other_units;
  Edges inputs = factors->inputs(graph);
  inputs.push_back(bias);
  return graph.replace(match, graph.add("com.microsoft::QGemm", std::move(inputs),
                                        {{"transA", gemm.integer("transA")}, {"transB", transposed}}));
}

Declined lower_matmul(const Match& match, Rewriter& graph) {
  const auto factors = Factors::of(match.root(), 1);
  if (!factors || factors->rank != 2) return not_quantized;
  const Linear &a = factors->a, &b = factors->b;
  return graph.replace(match, graph.add("com.microsoft::MatMulIntegerToFloat",
                                        {a.data, b.data, a.scale, b.scale, a.zero, b.zero}));
}

// Quantised weights alone: MatMul(a, DequantizeLinear(b)), where b need never be expanded.

/// A constant [blocks or 1, columns or 1] as f32 [columns, blocks], with `offset` added.
Tensor by_column_and_block(const Edge* edge, int64_t columns, int64_t blocks, float offset) {
  const Tensor given = converted(edge ? edge->constant->tensor : Tensor::scalar(0), f32);
  const float* values = given.values<float>().data();
  const int64_t column_step = given.size() > 1, block_step = given.size() > columns ? columns : 0;
  Tensor result(f32, {columns, blocks});
  float* next = result.values<float>().data();
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t i = 0; i < blocks; ++i) *next++ = values[i * block_step + j * column_step] + offset;
  }
  return result;
}

/// A matrix of codes as MatMulNBits takes it, with `offset` added to each.
Tensor packed_by_column(const Tensor& codes, int64_t blocks, int64_t block_size, unsigned offset) {
  const int bits = bit_width(codes.type());
  const int64_t depth = codes.shape()[0], columns = codes.shape()[1], stride = blocks * block_size * bits / 8;
  Tensor result(u8, {columns, blocks, block_size * bits / 8});
  std::ranges::fill(result.values<uint8_t>(), 0);
  constexpr int64_t band = 64;  // of columns, whose lines stay in cache
  for (int64_t first = 0; first < columns; first += band) {
    for (int64_t k = 0; k < depth; ++k) {
      const uint8_t* row = static_cast<const uint8_t*>(codes.data()) + k * columns;
      uint8_t* target = static_cast<uint8_t*>(result.data()) + k * bits / 8;
      for (int64_t j = first; j < std::min(first + band, columns); ++j)
        target[j * stride] |= static_cast<uint8_t>((row[j] ^ offset) << (k * bits & 7));
    }
  }
  return result;
}

Declined keep_weights_quantized(const Match& match, Rewriter& graph) {
  const Node& node = match.node("w");
  const Edge *codes = node.inputs[0], *scale = node.inputs[1], *zero = input_or_null(node, 2);
  if (match["w"]->facts.type != f32 || scale->facts.type != f32) return not_f32;
  if (!codes->constant || !scale->constant || (zero && !is_constant_like(zero, scale->constant->tensor)))
    return "the weights are not constant";
  const Tensor& matrix = codes->constant->tensor;
  const bool is_signed = TypeSet{i2, i4, i8}.contains(matrix.type());
  if (matrix.rank() != 2 || matrix.size() == 0 || matrix.size() > INT32_MAX ||
      !(is_signed || TypeSet{u2, u4, u8}.contains(matrix.type())))
    return "the weights are not a matrix of short integers";

  const int64_t depth = matrix.shape()[0], columns = matrix.shape()[1], axis = integer_or(node, "axis", 1);
  const Tensor& scales = scale->constant->tensor;
  const int64_t given = integer_or(node, "block_size", 0);
  const int64_t block_size = given ? given : depth % 128 == 0 ? 128 : 32;
  if (block_size < 16 || block_size > 1 << 14 || !std::has_single_bit(static_cast<uint64_t>(block_size)))
    return "the block size is no power of two from 16 on";
  const int64_t blocks = ceil_div(depth, block_size);
  const bool fits =
      given ? (axis == 0 || axis == -2) && scales.shape() == Shape{blocks, columns}
            : scales.size() == 1 || ((axis == 1 || axis == -1) && scales.shape() == Shape{columns});
  if (!fits) return "the scales do not belong to columns, or to blocks of them";

  const int bits = bit_width(matrix.type());
  const unsigned middle = 1u << (bits - 1), offset = is_signed ? middle : 0;
  const Tensor zeros = by_column_and_block(zero, columns, blocks, static_cast<float>(offset));
  const bool is_symmetric =
      std::ranges::count(zeros.values<float>(), static_cast<float>(middle)) == zeros.size();
  return graph.replace(
      match, graph.add("com.microsoft::MatMulNBits",
                       {match["a"], graph.constant(packed_by_column(matrix, blocks, block_size, offset)),
                        graph.constant(by_column_and_block(scale, columns, blocks, 0)),
                        is_symmetric ? nullptr : graph.constant(zeros)},
                       {{"K", depth}, {"N", columns}, {"bits", bits}, {"block_size", block_size}}));
}

constexpr Rewrite quantized_rules[] = {
    {"integer product's scales", "real:Cast(p:MatMulInteger(a, ...)) * a_scale * b_scale", fuse_scales,
     fused},
    {"integer product's scale", "real:Cast(p:MatMulInteger(a, ...)) * b_scale", fuse_scales, fused},
    {"integer product's addend", "p:FusedMatMulInteger(a, ...) + other", fuse_addend, fused},
    {"integer product's activation",
     "Activation|Relu|Clip|LeakyRelu|Sigmoid|HardSigmoid|HardSwish|Swish|Gelu|Tanh(p:FusedMatMulInteger(a, "
     "...), ...)",
     fuse_integer_activation, fused},
    {"quantised convolution", "QuantizeLinear(p:Conv(x, ...), ...)", lower_convolution, "QLinearConv"},
    {"quantised Gemm", "Gemm(a, ...)", lower_gemm, "com.microsoft::QGemm@DequantizeLinear"},
    {"quantised MatMul", "MatMul(a, b)", lower_matmul,
     "com.microsoft::MatMulIntegerToFloat@DequantizeLinear"},
    {"quantised weights", "MatMul(a, w:DequantizeLinear(b, ...))", keep_weights_quantized,
     "com.microsoft::MatMulNBits"},
};

}  // namespace

std::span<const Rewrite> quantized_rewrites() { return quantized_rules; }

}  // namespace lissom
