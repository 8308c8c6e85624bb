#include "ops/quantized/quant_params.h"

#include <cstring>

namespace lissom {

std::optional<QuantParams> single_quant_params(ElementType type, const Tensor& scale,
                                               const Tensor* zero_point) {
  if (!is_byte(type) || scale.type() != ElementType::f32 || scale.size() != 1) return std::nullopt;
  if (zero_point && (zero_point->type() != type || zero_point->size() != 1)) return std::nullopt;
  QuantParams quant{.is_signed = type == ElementType::i8};
  std::memcpy(&quant.scale, scale.data(), sizeof quant.scale);
  quant.zero_point =
      (zero_point ? *static_cast<const uint8_t*>(zero_point->data()) : 0) ^ (quant.is_signed ? 128 : 0);
  return quant;
}

std::optional<QuantParams> constant_quant_params(const Node& node, size_t scale, ElementType type) {
  const Edge* zero_point = scale + 1 < node.inputs.size() ? node.inputs[scale + 1] : nullptr;
  if (!node.inputs[scale]->constant || (zero_point && !zero_point->constant)) return std::nullopt;
  return single_quant_params(type, node.inputs[scale]->constant->tensor,
                             zero_point ? &zero_point->constant->tensor.get() : nullptr);
}

Attribute quant_params_attribute(std::string_view name, const QuantParams& quant) {
  return {name, std::vector<float>{quant.scale, static_cast<float>(quant.zero_point),
                                   static_cast<float>(quant.is_signed), static_cast<float>(quant.low),
                                   static_cast<float>(quant.high)}};
}

QuantParams quant_params_in(const Node& node, std::string_view name) {
  const std::span<const float> fields = node.reals(name);
  if (fields.empty()) return {};
  return {fields[0], static_cast<int32_t>(fields[1]), fields[2] != 0, static_cast<int32_t>(fields[3]),
          static_cast<int32_t>(fields[4])};
}

}  // namespace lissom
