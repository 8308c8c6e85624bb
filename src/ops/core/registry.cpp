#include <algorithm>
#include <array>

#include "ops/core/operator.h"

namespace lissom {

#define LISSOM_OPERATOR(identifier) extern const Operator op_##identifier;
#include "ops/operators.def"
#undef LISSOM_OPERATOR

const Operator* find_operator(std::string_view domain, std::string_view name) {
  static const auto by_name = [] {
    std::array operators{
#define LISSOM_OPERATOR(identifier) &op_##identifier,
#include "ops/operators.def"
#undef LISSOM_OPERATOR
    };
    std::ranges::sort(operators, {}, [](const Operator* op) { return std::string_view(op->name); });
    return operators;
  }();
  auto found = std::ranges::lower_bound(by_name, name, {},
                                        [](const Operator* op) { return std::string_view(op->name); });
  for (; found != by_name.end() && (*found)->name == name; ++found) {
    if ((*found)->domain == domain) return *found;
  }
  return nullptr;
}

}  // namespace lissom
