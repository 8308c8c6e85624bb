// For operators whose data is in their attributes, often under one of several names, by its type.
#pragma once

#include <memory>
#include <string_view>

#include "ops/core/binding.h"
#include "ops/core/preparation.h"

namespace lissom {

/// An attribute as a tensor that owns its elements: of rank 1 for a list, and of rank 0 for one value.
Tensor attribute_tensor(const Attribute& attribute);
/// The one attribute with elements among those that `names` lists, or null. Throws if there are several.
const Attribute* one_of(const Node& node, std::string_view names);
/// The same, but throws if there is none.
const Attribute& required_one_of(const Node& node, std::string_view names);
ElementType element_type_in(const Attribute& attribute);
int64_t length_of(const Attribute& attribute);

/// Operator::prepare for a class that is constructed from a node's attributes.
template <class T>
std::shared_ptr<const void> prepare_as(Preparation& op) {
  return std::make_shared<T>(op.node);
}

/// What prepare_as has made, or else the same made now.
template <class T>
std::shared_ptr<const T> compiled(const Binding& op) {
  if (op.node.prepared) return std::static_pointer_cast<const T>(op.node.prepared);
  return std::make_shared<T>(op.node);
}

}  // namespace lissom
