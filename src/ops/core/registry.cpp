#include "ops/core/registry.h"

#include <algorithm>
#include <array>

namespace lissom {

#define LISSOM_OPERATOR(identifier) extern const Operator op_##identifier;
#include "ops/operators.def"
#undef LISSOM_OPERATOR

namespace {

std::string_view operator_name(const Operator* op) { return op->name; }

}  // namespace

std::span<const Operator* const> all_operators() {
  static const auto by_name = [] {
    std::array operators{
#define LISSOM_OPERATOR(identifier) &op_##identifier,
#include "ops/operators.def"
#undef LISSOM_OPERATOR
    };
    std::ranges::sort(operators, {}, operator_name);
    return operators;
  }();
  return by_name;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  for (const Operator* op : std::ranges::equal_range(all_operators(), name, {}, operator_name)) {
    if (op->domain == domain) return op;
  }
  return nullptr;
}

}  // namespace lissom
