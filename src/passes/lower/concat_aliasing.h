#pragma once

#include "graph/graph.h"

namespace lissom {

/// Gives an alias to each convolution's result that a Concat joins along the channels, also through a Split,
/// so that the Concat need not copy it. The graph must not be rewritten afterwards.
void alias_concat_inputs(Graph& graph);

}  // namespace lissom
