#pragma once

#include "graph/graph.h"

namespace lissom {

/// Makes float16 and bfloat16 arithmetic run in f32 from node to node, with casts only where such a region
/// begins and ends. The model's own casts still round. Returns whether anything changed, in which case the
/// facts must be inferred again.
bool widen_halves(Graph& graph);

}  // namespace lissom
