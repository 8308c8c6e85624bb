// Models that ONNX Runtime has saved in its blocked layout, which ops/nchwc/layout.h describes.
#pragma once

#include "graph/graph.h"
#include "lissom/options.h"

namespace lissom {

/// Gives the blocked nodes the block size that the graph was written for. That is the native one, unless the
/// other fits the graph better. Warns if both fit, and would give different results.
void settle_block_size(Graph& graph, const Options& options);

/// Computes in the plain layout all that leaves the blocked one by a ReorderOutput. Types and shapes must
/// have been inferred.
void unblock(Graph& graph);

}  // namespace lissom
