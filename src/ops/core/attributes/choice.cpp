#include "ops/core/attributes/choice.h"

#include "base/check.h"

namespace lissom {

int choice_index(const Node& node, std::string_view attribute, std::string_view words) {
  const std::string_view value = node.text(attribute);
  std::string_view rest = words;
  for (int index = 0; !rest.empty(); ++index) {
    if (take_until(rest, ' ') == value) return index;
  }
  fail(ErrorCode::invalid_argument, "{} is '{}', but must be one of: {}", attribute, value, words);
}

}  // namespace lissom
