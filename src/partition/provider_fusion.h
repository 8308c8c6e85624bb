#pragma once

#include "partition/provider.h"

namespace lissom {

/// Leaves in a canonical graph only the fused nodes that the provider can have. A compiler gets none, since
/// it fuses by itself. A provider that runs node by node gets those that it has kernels for and that are
/// proven to need no guard, and ONNX Runtime's contributed operators where it has those.
void fuse_for_provider(Graph& graph, const Provider& provider, const Options& options);

}  // namespace lissom
