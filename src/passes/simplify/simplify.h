#pragma once

#include "graph/graph.h"
#include "lissom/options.h"

namespace lissom {

/// Infers what is known about each edge, and changes no node.
void infer_facts(Graph& graph, const Options& options);

/// Also folds constants, merges equal nodes and drops those that do nothing. Emits only standard ONNX.
void simplify(Graph& graph, const Options& options);

}  // namespace lissom
