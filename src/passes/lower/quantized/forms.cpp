#include "passes/lower/quantized/forms.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "ops/core/operator.h"
#include "passes/rewriting/node_inference.h"

namespace lissom {

int64_t integer_or(const Node& node, const char* name, int64_t otherwise) {
  return node.has(name) ? node.integer(name) : otherwise;
}

bool is_operator(const Node* node, std::string_view types) {
  // A custom operator may have any name.
  const bool is_own = node && node->op && find_operator(node->domain, node->type) == node->op;
  return is_own && has_word(types, node->type);
}

bool is_constant_like(const Edge* zero_point, const LazyTensor& scale) {
  if (!zero_point->constant) return false;
  const LazyTensor& tensor = zero_point->constant->tensor;
  return tensor.shape() == scale.shape() || (tensor.size() == 1 && scale.size() == 1 && tensor.rank() <= 1);
}

std::optional<Linear> linear_inputs(const Node* node, std::string_view type, std::optional<int64_t> axis) {
  if (!is_operator(node, type) || integer_or(*node, "block_size", 0) != 0 ||
      integer_or(*node, "precision", 0) != 0)
    return std::nullopt;
  Linear linear{node->inputs[0], node->inputs[1], input_or_null(*node, 2)};
  const bool quantizes = type == "QuantizeLinear";
  const Edge *real = quantizes ? linear.data : node->outputs[0],
             *quantized = quantizes ? node->outputs[0] : linear.data;
  if (real->inferred.type != ElementType::f32 || linear.scale->inferred.type != ElementType::f32 ||
      !linear.scale->constant)
    return std::nullopt;
  const LazyTensor& scale = linear.scale->constant->tensor;
  if (scale.rank() > 1 || (linear.zero_point && !is_constant_like(linear.zero_point, scale)))
    return std::nullopt;
  linear.quant = constant_quant_params(*node, 1, quantized->inferred.type);
  if (scale.size() == 1) return linear;
  if (!axis || !linear.data->constant) return std::nullopt;
  const Shape& shape = linear.data->constant->tensor.shape();
  const int64_t given = integer_or(*node, "axis", 1), rank = std::ssize(shape);
  const bool along_axis =
      *axis < rank && (given == *axis || given == *axis - rank) && shape[*axis] == scale.size();
  return along_axis ? std::optional(linear) : std::nullopt;
}

std::optional<Linear> dequantized_bytes(const Edge* real) {
  const std::optional<Linear> linear = linear_inputs(real->producer, "DequantizeLinear");
  return linear && linear->quant ? linear : std::nullopt;
}

std::optional<Linear> quantized_bytes(const Node& node) {
  const std::optional<Linear> linear = linear_inputs(&node, "QuantizeLinear");
  return linear && linear->quant ? linear : std::nullopt;
}

Edge* dequantized_constant(const Edge* real, Rewriter& graph) {
  const auto is_known = [](const Edge* edge) { return !edge || edge->constant; };
  if (!real || real->inferred.type != ElementType::f32 || !real->inferred.dims ||
      !is_operator(real->producer, "DequantizeLinear") ||
      !std::ranges::all_of(real->producer->inputs, is_known))
    return nullptr;
  const std::vector<std::shared_ptr<Constant>> results = evaluate(*real->producer);
  return results.empty() ? nullptr : graph.constant(results[0]);
}

int32_t quantized_value_of(float value, const QuantParams& quant) {
  const float rounded = std::nearbyint(value / quant.scale) + static_cast<float>(quant.zero_point);
  return rounded > 0 ? static_cast<int32_t>(std::min(rounded, 255.0f)) : 0;
}

bool suits_integer_convolution(const Node& node, const Edge* filters) {
  if (!filters->constant || integer_or(node, "channels_last", 0) != 0) return false;
  const Shape& w = filters->constant->tensor.shape();
  const int64_t groups = node.integer("group");
  if (w.size() < 3 || w.size() > 5 || element_count(w) == 0 || groups < 1 || w[0] % groups != 0) return false;
  return groups == 1 || w[1] > 1 || (w[0] == groups && w.size() < 5);
}

Attributes attributes_but_epilogue(const Node& node) {
  Attributes attributes = node.attributes;
  std::erase_if(attributes, [](const Attribute& attribute) {
    return has_word("activation alpha beta to product residual sum table channels_last", attribute.name);
  });
  return attributes;
}

}  // namespace lissom
