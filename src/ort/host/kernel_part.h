#pragma once

#include <memory>

#include "ort/host/instance.h"
#include "ort/host/kernel_registry.h"

namespace lissom::ort {

using PluginKernel = std::unique_ptr<OrtKernelImpl, void (*)(OrtKernelImpl*)>;

/// Never null. The kernel may keep the address of `info`.
PluginKernel make_kernel(const Instance& instance, const OrtKernelRegistry::Entry& entry,
                         const OrtKernelInfo& info);

/// Whether the plug-in's kernel for a control-flow node is one that it has the host make.
bool leaves_steering_to_host(const Instance& instance, const OrtKernelRegistry::Entry& entry,
                             const Node& node);

/// Makes a kernel for each node, and puts the weights where they read them.
std::unique_ptr<ProviderPartition> new_kernel_part(Instance& instance, const OrtKernelRegistry& registry,
                                                   Graph graph);

}  // namespace lissom::ort
