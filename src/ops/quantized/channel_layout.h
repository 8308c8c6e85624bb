// For the com.microsoft operators whose `channels_last` says that images are [batch, ..., channels].
#pragma once

#include "graph/node.h"

namespace lissom {

/// The permutation 0, rank - 1, 1, 2, ..., which undoes channels_last_order.
inline Shape channels_first_order(size_t rank) {
  Shape order = {0, static_cast<int64_t>(rank) - 1};
  for (size_t axis = 1; axis + 1 < rank; ++axis) order.push_back(static_cast<int64_t>(axis));
  return order;
}

/// The attributes for the standard operator.
inline Attributes attributes_but_layout(const Node& node) {
  Attributes attributes;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.name != "channels_last") attributes.push_back(attribute);
  }
  return attributes;
}

}  // namespace lissom
