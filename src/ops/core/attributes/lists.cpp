#include "ops/core/attributes/lists.h"

#include "graph/attribute_tensor.h"

namespace lissom {

ElementType element_type_in(const Attribute& attribute) {
  switch (attribute.kind()) {
    case AttributeKind::integer:
    case AttributeKind::integers: return ElementType::i64;
    case AttributeKind::real:
    case AttributeKind::reals: return ElementType::f32;
    case AttributeKind::tensor: return std::get_if<Tensor>(&attribute.content)->type();
    default: return ElementType::string;
  }
}

int64_t length_of(const Attribute& attribute) {
  const Attribute::Content* content = &attribute.content;
  if (const auto* list = std::get_if<std::vector<int64_t>>(content)) return std::ssize(*list);
  if (const auto* list = std::get_if<std::vector<float>>(content)) return std::ssize(*list);
  if (const auto* list = std::get_if<std::vector<std::string>>(content)) return std::ssize(*list);
  if (const auto* tensor = std::get_if<Tensor>(content)) return tensor->size();
  return 1;
}

Tensor attribute_tensor(const Attribute& attribute) { return *as_tensor(attribute.content); }

const Attribute* one_of(const Node& node, std::string_view names) {
  const Attribute* found = nullptr;
  for (const Attribute& attribute : node.attributes) {
    if (!has_word(names, attribute.name) || length_of(attribute) == 0) continue;
    if (found) check(false, "it cannot have both '{}' and '{}'", found->name, attribute.name);
    found = &attribute;
  }
  return found;
}

const Attribute& required_one_of(const Node& node, std::string_view names) {
  const Attribute* found = one_of(node, names);
  check(found, "it needs values in an attribute among: {}", names);
  return *found;
}

}  // namespace lissom
