#include "passes/rewriting/equality.h"

#include <algorithm>
#include <functional>

#include "base/arithmetic.h"

namespace lissom {
namespace {

template <class T>
std::string_view bytes_of(const T* data, size_t count) {
  return {reinterpret_cast<const char*>(data), count * sizeof(T)};
}

std::string_view bytes_of(const Tensor& tensor) {
  return bytes_of(static_cast<const char*>(tensor.data()), tensor.byte_size());
}

/// The content of an attribute that consists of plain bytes. Floats compare by bits, so that -0 is not 0.
std::optional<std::string_view> bytes_of(const Node& node, const Attribute& attribute) {
  const Attribute::Content& content = attribute.content;
  switch (attribute.kind()) {
    case AttributeKind::integer: return bytes_of(std::get_if<int64_t>(&content), 1);
    case AttributeKind::real: return bytes_of(std::get_if<float>(&content), 1);
    case AttributeKind::text: return node.text(attribute.name);
    case AttributeKind::integers:
      return bytes_of(node.integers(attribute.name).data(), node.integers(attribute.name).size());
    case AttributeKind::reals:
      return bytes_of(node.reals(attribute.name).data(), node.reals(attribute.name).size());
    default: return std::nullopt;
  }
}

std::optional<uint64_t> hash_of_attribute(const Node& node, const Attribute& attribute) {
  if (const std::optional<std::string_view> bytes = bytes_of(node, attribute))
    return std::hash<std::string_view>()(*bytes);
  if (attribute.kind() == AttributeKind::tensor && is_comparable(node.tensor(attribute.name)))
    return hash_of(node.tensor(attribute.name));
  return std::nullopt;
}

/// What is inferred of a node whose one result is a list of sizes, known as symbols. How it gets them is
/// irrelevant.
const Inferred* sizes_of(const Node& node) {
  const Edge* output = node.outputs.size() == 1 ? node.outputs[0] : nullptr;
  return output && output->inferred.values && output->inferred.dims ? &output->inferred : nullptr;
}

bool has_equal(const Node& other, const Node& node, const Attribute& attribute) {
  const Attribute* counterpart = other.find_attribute(attribute.name);
  if (!counterpart || counterpart->kind() != attribute.kind()) return false;
  if (attribute.kind() == AttributeKind::tensor)
    return equal(node.tensor(attribute.name), other.tensor(attribute.name));
  const std::optional<std::string_view> bytes = bytes_of(node, attribute);
  return bytes && bytes == bytes_of(other, *counterpart);
}

}  // namespace

bool is_comparable(const Tensor& tensor) {
  return tensor.byte_size() <= 256 && tensor.type() != ElementType::string;
}

bool is_comparable(const LazyTensor& tensor) { return !tensor.has_recipe() && is_comparable(tensor.get()); }

uint64_t hash_of(const Tensor& tensor) {
  return mix(std::hash<std::string_view>()(bytes_of(tensor)),
             tensor.rank() << 8 | static_cast<size_t>(tensor.type()));
}

bool equal(const Tensor& a, const Tensor& b) {
  return is_comparable(a) && a.type() == b.type() && a.shape() == b.shape() && bytes_of(a) == bytes_of(b);
}

uint64_t hash_of(const Node& node, bool by_sizes) {
  if (const Inferred* sizes = sizes_of(node); sizes && by_sizes) {
    return mix(std::hash<std::string_view>()(bytes_of(sizes->values->data(), sizes->values->size())),
               sizes->dims->size());
  }
  uint64_t hash = reinterpret_cast<uintptr_t>(node.op);
  for (const Edge* input : node.inputs) hash = mix(hash, reinterpret_cast<uintptr_t>(input));
  for (const Attribute& attribute : node.attributes) {  // in any order
    // A node with an attribute that cannot be compared will equal no other.
    hash += hash_of_attribute(node, attribute).value_or(reinterpret_cast<uintptr_t>(&node));
  }
  return hash;
}

uint64_t hash_of_attributes(const Node& node) {
  uint64_t hash = 0;
  for (const Attribute& attribute : node.attributes)
    hash = mix(hash, hash_of_attribute(node, attribute).value_or(0));
  return hash;
}

bool applies_the_same(const Node& a, const Node& b) {
  const auto alike = [](const Edge* x, const Edge* y) { return !x == !y; };
  return a.schema == b.schema && std::ranges::equal(a.outputs, b.outputs, alike) &&
         a.attributes.size() == b.attributes.size() &&
         std::ranges::all_of(a.attributes,
                             [&](const Attribute& attribute) { return has_equal(b, a, attribute); });
}

bool computes_the_same(const Node& a, const Node& b, bool by_sizes) {
  if (const Inferred *x = sizes_of(a), *y = sizes_of(b); x && y && by_sizes)
    return x->dims == y->dims && x->values == y->values;
  return a.inputs == b.inputs && applies_the_same(a, b);
}

}  // namespace lissom
