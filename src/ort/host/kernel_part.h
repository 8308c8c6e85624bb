#pragma once

#include "ort/host/instance.h"
#include "ort/host/kernel_registry.h"

namespace lissom::ort {

/// Makes a kernel for each node, and puts the weights where they read them.
std::unique_ptr<ProviderPartition> new_kernel_part(Instance& instance, const OrtKernelRegistry& registry,
                                                   Graph graph);

}  // namespace lissom::ort
