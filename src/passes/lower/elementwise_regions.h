#pragma once

#include "graph/graph.h"

namespace lissom {

/// Joins f32 vector operations whose intermediate results nothing else reads into Elementwise nodes, which
/// pass over memory once.
void fuse_elementwise_regions(Graph& graph);

}  // namespace lissom
