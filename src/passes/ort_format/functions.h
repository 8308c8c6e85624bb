// ONNX defines some operators as functions of others, and ONNX Runtime has no kernels for them. It inlines
// them when it reads ONNX, but not when it reads a .ort file.
#pragma once

#include <set>
#include <string>

#include "graph/graph.h"

namespace lissom {

/// Replaces such nodes with their definitions, also in subgraphs. The tensors' types must be known, and the
/// new nodes are those of make_node(). Adds to `kept` the operators that ONNX Runtime will still miss.
void spell_out_functions(Graph& graph, std::set<std::string>& kept);

}  // namespace lissom
