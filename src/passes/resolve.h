#pragma once

#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Checks each node that an output needs against its operator's definition, and drops the others.
/// One error lists all the operators that this build lacks.
void resolve_operators(Model& model, const Options& options);

}  // namespace lissom
