#pragma once

#include <span>

#include "format/named_graph.h"

namespace lissom {

/// Gives a model, whose IR version and opsets are set, its closed and sorted graph and its input defaults.
/// Calls of `functions` are inlined, and Constant nodes become constant edges.
/// It takes the contents of attributes from `source`.
/// Throws `invalid_graph` for undefined or doubly defined names, cycles and runaway functions.
void build_graph(Model& model, const NamedGraph& source, std::span<const NamedFunction> functions);

}  // namespace lissom
