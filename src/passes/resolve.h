#pragma once

#include <span>
#include <string_view>

#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Checks each node that an output needs against its operator's definition, and drops the others.
/// One error lists all the operators that this build lacks.
void resolve_operators(Model& model, const Options& options);

/// Throws that error for these nodes. The remark ends it.
[[noreturn]] void report_missing(std::span<const Node* const> nodes, const Model& model,
                                 std::string_view remark = {});

/// Whether it is an EPContext node, which holds what a provider has compiled.
bool is_context(const Node& node);

}  // namespace lissom
