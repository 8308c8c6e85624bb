#pragma once

#include "format/named_graph.h"

namespace lissom {

/// The model with its closed and sorted graph and its input defaults. Calls of functions are inlined, and
/// Constant nodes become constant edges. It shares its constants with `source`.
/// Throws `invalid_graph` for undefined or doubly defined names, cycles and runaway functions.
Model build_model(const NamedModel& source);
/// The same, but takes the contents of attributes from `source`, which may be long lists.
Model build_model(NamedModel&& source);

}  // namespace lissom
