#pragma once

#include "graph/graph.h"
#include "lissom/options.h"

namespace lissom {

/// ONNX Runtime lets any shape through an input that is declared as a scalar. So this forgets the rank of
/// such an input, unless much of the graph depends on it and would lose its rewrites.
void open_scalar_inputs(Graph& graph, const Options& options);

}  // namespace lissom
