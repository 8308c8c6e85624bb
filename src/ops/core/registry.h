#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ops/core/operator.h"

namespace lissom {

/// Every operator in this build, sorted by name.
std::span<const Operator* const> all_operators();

/// "Conv" in the default domain, and otherwise "com.microsoft::QGemm".
std::string qualified_name(std::string_view domain, std::string_view name);

/// Null if this build does not have it.
const Operator* find_operator(std::string_view qualified_name);

/// Throws unless the node's operator lists `type` in its calls, by which a slim build knows to keep it.
void check_declared_call(const Node& node, std::string_view type);

// These two are in src/slim/links.cpp.

/// The operators of this build, in any order.
std::span<const Operator* const> linked_operators();
/// The qualified names, separated by spaces, of those that only the full build has.
const char* left_out_operators();

}  // namespace lissom
