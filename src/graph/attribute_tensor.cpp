#include "graph/attribute_tensor.h"

namespace lissom {

std::optional<Tensor> as_tensor(const Attribute::Content& content) {
  if (const auto* number = std::get_if<int64_t>(&content)) return Tensor::scalar(*number);
  if (const auto* number = std::get_if<float>(&content)) return Tensor::scalar(*number);
  if (const auto* text = std::get_if<std::string>(&content)) return Tensor::scalar<std::string_view>(*text);
  if (const auto* list = std::get_if<std::vector<int64_t>>(&content))
    return Tensor::of({std::ssize(*list)}, *list);
  if (const auto* list = std::get_if<std::vector<float>>(&content))
    return Tensor::of({std::ssize(*list)}, *list);
  if (const auto* list = std::get_if<std::vector<std::string>>(&content))
    return Tensor::of({std::ssize(*list)}, std::vector<std::string_view>(list->begin(), list->end()));
  if (const auto* tensor = std::get_if<Tensor>(&content)) return tensor->reshaped({tensor->size()}).clone();
  return std::nullopt;
}

}  // namespace lissom
