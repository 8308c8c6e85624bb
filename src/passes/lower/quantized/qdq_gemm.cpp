// Puts a GEMM or convolution whose factors both come from DequantizeLinear on the 8-bit kernels, with a
// result in f32.
#include <cmath>

#include "base/types/convert.h"
#include "passes/lower/quantized/forms.h"

namespace lissom {
namespace {

/// The two factors of a GEMM, if they are dequantised bytes and the second is a constant.
struct Factors {
  static std::optional<Factors> of(const Node& gemm, int64_t channel_axis) {
    const auto a = dequantized_bytes(gemm.inputs[0]);
    const auto b = linear_inputs(gemm.inputs[1]->producer, "DequantizeLinear", channel_axis);
    if (!a || !b || !holds_bytes(b->data) || !b->data->constant) return std::nullopt;
    const Tensor& weights = b->data->constant->tensor;
    if (weights.rank() < 2 || weights.size() == 0) return std::nullopt;
    const int64_t channels = weights.shape()[channel_axis];
    // Longer sums might not fit in 32 bits.
    const int64_t headroom = INT32_MAX - weights.size() / channels * 255 * 255;
    return headroom < 0 ? std::nullopt : std::optional(Factors{*a, *b, channels, weights.rank(), headroom});
  }

  /// The bias in the units of the sums, if it is a dequantised int32 in those units.
  Edge* integer_bias(const Edge* real) const {
    const auto bias = linear_inputs(real->producer, "DequantizeLinear", 0);
    if (!bias || !bias->data->constant || bias->data->inferred.type != ElementType::i32) return nullptr;
    const auto reals = [](const Edge* edge) {
      return converted(edge ? edge->constant->tensor.get() : Tensor::scalar(0), ElementType::f64);
    };
    const auto at = [](const Tensor& tensor, int64_t i) {
      return tensor.values<double>()[tensor.size() > 1 ? i : 0];
    };
    const Tensor b_scales = reals(b.scale), values = reals(bias->data), scales = reals(bias->scale),
                 zero_points = reals(bias->zero_point);
    for (int64_t i = 0; i < channels; ++i) {
      const double unit = a.quant->scale * at(b_scales, i);
      const bool fits = std::fabs(at(scales, i) - unit) <= 2e-7 * std::fabs(unit) &&
                        std::fabs(at(values, i)) <= static_cast<double>(headroom) && at(zero_points, i) == 0;
      if (!fits) return nullptr;
    }
    return bias->data;
  }

  /// The node's third input, if it has one, must be a constant list.
  Declined lower(const Match& match, Rewriter& graph, const char* type, Attributes attributes) const {
    Edge* bias = input_or_null(match.root(), 2);
    if (bias && bias->inferred.dims != Dims{channels}) return "the bias is not a list for the channels";
    if (bias && !bias->constant) {
      Edge* in_units = integer_bias(bias);
      bias = in_units ? in_units : dequantized_constant(bias, graph);
      if (!bias) return "the bias is not constant";
    }
    return graph.substitute(match, type, {a.data, b.data, a.scale, b.scale, a.zero_point, b.zero_point, bias},
                            std::move(attributes));
  }

  Linear a, b;
  int64_t channels;
  size_t rank;
  int64_t headroom;  // beside the sums, for a bias
};

constexpr Declined not_quantized = "the factors are not dequantised bytes with constant weights";
constexpr const char* integer_matmul = "lissom::FusedMatMulInteger";
constexpr const char* integer_convolution = "lissom::FusedConvInteger";

Declined lower_convolution(const Match& match, Rewriter& graph) {
  const Node& conv = match.root();
  const auto factors = Factors::of(conv, 0);
  if (!factors) return not_quantized;
  if (!suits_integer_convolution(conv, factors->b.data)) return "the 8-bit kernels do not suit the filters";
  return factors->lower(match, graph, integer_convolution, conv.attributes);
}

Declined lower_gemm(const Match& match, Rewriter& graph) {
  const Node& gemm = match.root();
  const bool transposed = gemm.integer("transB") != 0;
  const auto factors = Factors::of(gemm, transposed ? 0 : 1);
  if (!factors || factors->rank != 2 || least_rank(factors->a.data) != 2) return not_quantized;
  if (gemm.real("alpha") != 1 || gemm.real("beta") != 1 || gemm.integer("transA") != 0)
    return "the Gemm is not a plain MatMul with a bias";
  return factors->lower(match, graph, integer_matmul, {{"transB", transposed}});
}

Declined lower_matmul(const Match& match, Rewriter& graph) {
  if (const auto factors = Factors::of(match.root(), 1); factors && factors->rank == 2)
    return factors->lower(match, graph, integer_matmul, {});
  // Of two activations, as in attention. Only binding knows whether the sums fit, so this needs a fallback.
  const auto a = dequantized_bytes(match["a"]), b = dequantized_bytes(match["b"]);
  if (!a || !b) return "the factors are not dequantised bytes";
  return graph.fuse(match, integer_matmul,
                    {a->data, b->data, a->scale, b->scale, a->zero_point, b->zero_point}, {{"may_wrap", 0}});
}

#define FACTORS "a:DequantizeLinear(x, ...), b:DequantizeLinear(w, ...)"
constexpr Rewrite qdq_gemm_rules[] = {
    {"quantised convolution", "Conv(" FACTORS ", ...)", lower_convolution, integer_convolution},
    {"quantised Gemm", "Gemm(" FACTORS ", ...)", lower_gemm, integer_matmul},
    {"quantised MatMul", "MatMul(" FACTORS ")", lower_matmul, integer_matmul},
};
#undef FACTORS

}  // namespace

std::span<const Rewrite> qdq_gemm_rewrites() { return qdq_gemm_rules; }

}  // namespace lissom
