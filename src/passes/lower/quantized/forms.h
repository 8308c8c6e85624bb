// What the rewrites of quantised models look for in a graph.
#pragma once

#include "ops/quantized/quant_params.h"
#include "passes/lower/rewrites.h"

namespace lissom {

inline Edge* input_or_null(const Node& node, size_t i) {
  return i < node.inputs.size() ? node.inputs[i] : nullptr;
}
int64_t integer_or(const Node& node, const char* name, int64_t otherwise);
inline bool holds_bytes(const Edge* edge) { return is_byte(edge->inferred.type); }

/// Whether a node is one of these operators, as "Relu Clip". It may be null.
bool is_operator(const Node* node, std::string_view types);

/// Whether a zero point is a constant that fits its scale.
bool is_constant_like(const Edge* zero_point, const LazyTensor& scale);

/// The inputs of a QuantizeLinear or DequantizeLinear between f32 and integers, with constant parameters.
struct Linear {
  Edge* data;
  Edge* scale;
  Edge* zero_point;  // may be null
  /// If the quantised values are bytes, with one scale.
  std::optional<QuantParams> quant;
};

/// The parameters must be single, or else run along `axis` of constant data.
std::optional<Linear> linear_inputs(const Node* node, std::string_view type,
                                    std::optional<int64_t> axis = {});
/// Those of the DequantizeLinear that makes the edge, or of a QuantizeLinear, if they have `quant`.
std::optional<Linear> dequantized_bytes(const Edge* real);
std::optional<Linear> quantized_bytes(const Node& node);

/// The edge as a constant, if DequantizeLinear makes it from constants; or else null.
Edge* dequantized_constant(const Edge* real, Rewriter& graph);

/// The quantised value of a real one, counted as in QuantParams.
int32_t quantized_value_of(float value, const QuantParams& quant);

/// Whether the fused 8-bit convolutions are the quickest way for a node's filters, which must be constant.
bool suits_integer_convolution(const Node& node, const Edge* filters);
/// A node's attributes without those that say what follows a fused GEMM's sums.
Attributes attributes_but_epilogue(const Node& node);

}  // namespace lissom
