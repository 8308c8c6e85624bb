#pragma once

#include "graph/graph.h"
#include "lissom/options.h"

namespace lissom {

/// Fuses a canonical graph's nodes into the few operators that the CPU kernels serve best.
/// Without Options::rewrite it only promotes float16 and bfloat16 to f32, which decides where they round.
void lower_for_cpu(Graph& graph, const Options& options);

}  // namespace lissom
