// Giving a graph the form that a provider expects. ONNX Runtime does the same, and providers count on it.
#pragma once

#include "graph/graph.h"

namespace lissom {

/// Gives each reader of a DequantizeLinear its own, since compilers look for whole quantised units.
void unshare_dequantization(Graph& graph);

/// Follows types on from where an unknown rank stopped inference, since providers choose kernels by them.
void complete_types(Graph& graph);

/// Providers know values and nodes by name, as in a file: each gets its own, a body calls a capture what the
/// outer graph does, and each of a body's outputs has a node.
void name_as_in_a_file(Graph& graph);

}  // namespace lissom
