#include "ops/quantized/codings.h"

#include <cstring>

namespace lissom {

std::optional<Coding> single_coding(ElementType type, const Tensor& scale, const Tensor* zero) {
  if (!is_byte(type) || scale.type() != ElementType::f32 || scale.size() != 1) return std::nullopt;
  if (zero && (zero->type() != type || zero->size() != 1)) return std::nullopt;
  Coding coding{.is_signed = type == ElementType::i8};
  std::memcpy(&coding.scale, scale.data(), sizeof coding.scale);
  coding.zero = (zero ? *static_cast<const uint8_t*>(zero->data()) : 0) ^ (coding.is_signed ? 128 : 0);
  return coding;
}

std::optional<Coding> constant_coding(const Node& node, size_t scale, ElementType type) {
  const Edge* zero = scale + 1 < node.inputs.size() ? node.inputs[scale + 1] : nullptr;
  if (!node.inputs[scale]->constant || (zero && !zero->constant)) return std::nullopt;
  return single_coding(type, node.inputs[scale]->constant->tensor, zero ? &zero->constant->tensor : nullptr);
}

Attribute coding_attribute(std::string_view name, const Coding& coding) {
  return {name, std::vector<float>{coding.scale, static_cast<float>(coding.zero),
                                   static_cast<float>(coding.is_signed), static_cast<float>(coding.low),
                                   static_cast<float>(coding.high)}};
}

Coding coding_in(const Node& node, std::string_view name) {
  const std::span<const float> fields = node.reals(name);
  if (fields.empty()) return {};
  return {fields[0], static_cast<int32_t>(fields[1]), fields[2] != 0, static_cast<int32_t>(fields[3]),
          static_cast<int32_t>(fields[4])};
}

}  // namespace lissom
