// ONNX Runtime lets any shape through an input that is declared as a scalar.
#pragma once

#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Forgets the rank of each such input, unless much of the graph depends on it and would lose its rewrites.
void open_scalar_inputs(Graph& graph, const Options& options);

/// If any is left, gives the model its `general_graph`, ready to be prepared. A model for providers gets
/// none, since that would keep all their weights on the CPU too.
void add_general_graph(Model& model, const Options& options);

}  // namespace lissom
