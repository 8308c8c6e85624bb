#pragma once

#include "graph/graph.h"
#include "lissom/options.h"

namespace lissom {

/// Fuses a simplified graph's nodes into the few operators that the CPU kernels serve best.
void lower(Graph& graph, const Options& options);

}  // namespace lissom
