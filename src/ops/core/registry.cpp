#include "ops/core/registry.h"

#include <algorithm>
#include <vector>

#include "base/check.h"
#include "graph/node.h"

namespace lissom {
namespace {

std::string_view operator_name(const Operator* op) { return op->name; }

}  // namespace

std::span<const Operator* const> all_operators() {
  static const auto* by_name = [] {
    const std::span<const Operator* const> linked = linked_operators();
    auto* operators = new std::vector(linked.begin(), linked.end());
    std::ranges::sort(*operators, {}, operator_name);
    return operators;
  }();
  return *by_name;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  for (const Operator* op : std::ranges::equal_range(all_operators(), name, {}, operator_name)) {
    if (op->domain == domain) return op;
  }
  return nullptr;
}

std::string qualified_name(std::string_view domain, std::string_view name) {
  return format_text("{}{}{}", domain, domain.empty() ? "" : "::", name);
}

const Operator* find_operator(std::string_view qualified_name) {
  const size_t colons = qualified_name.find("::");
  if (colons == std::string_view::npos) return find_operator("", qualified_name);
  return find_operator(qualified_name.substr(0, colons), qualified_name.substr(colons + 2));
}

void check_declared_call(const Node& node, std::string_view type) {
  if (!has_word(node.op->calls, type))
    fail(ErrorCode::fail, "the definition of {} does not list {} in its calls", node.type, type);
}

}  // namespace lissom
