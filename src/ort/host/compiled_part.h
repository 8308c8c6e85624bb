#pragma once

#include "ort/host/instance.h"

namespace lissom::ort {

struct CompiledSource {
  Graph graph;
  bool feeds_constants;  // the plug-in wants them with each run, and keeps no copy
};

/// Has the plug-in compile the graphs, in one call.
std::vector<std::unique_ptr<ProviderPartition>> compile_parts(Instance& instance, const Model& model,
                                                              std::span<const CompiledSource> sources);

}  // namespace lissom::ort
