// Giving a graph the form that a provider expects. ONNX Runtime does the same, and providers count on it.
#pragma once

#include "partition/provider.h"

namespace lissom {

/// A provider that runs node by node fuses nothing, so spelt-out functions become the public operators that
/// it has kernels for. No guard protects a provider: all that these rewrites need must be proven.
void fuse_for_kernels(Graph& graph, const Provider& provider, const Options& options);

/// Gives each reader of a DequantizeLinear its own, since compilers look for whole quantised units.
void unshare_dequantization(Graph& graph);

/// Follows types on from where an unknown rank stopped inference, since providers choose kernels by them.
void complete_types(Graph& graph);

/// Providers know values and nodes by name, as in a file: each gets its own, a body calls a capture what the
/// outer graph does, and each of a body's outputs has a node.
void name_as_in_a_file(Graph& graph);

}  // namespace lissom
