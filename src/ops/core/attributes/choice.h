// Attributes that pick one of a few words.
#pragma once

#include <string_view>

#include "graph/node.h"

namespace lissom {

/// The place of a text attribute's value among `words`, which spaces separate. Throws if it is not there.
int choice_index(const Node& node, std::string_view attribute, std::string_view words);

/// The same as an enumerator, where the words are in the enumeration's order.
template <class Enum>
Enum choice(const Node& node, std::string_view attribute, std::string_view words) {
  return static_cast<Enum>(choice_index(node, attribute, words));
}

}  // namespace lissom
