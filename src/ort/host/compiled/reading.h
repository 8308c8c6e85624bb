// What is checked before a plug-in sees a compiled model, or compiles one.
#pragma once

#include <span>

#include "graph/model.h"
#include "ort/core/session_options.h"
#include "ort/host/instance.h"

namespace lissom::ort {

/// Throws if an EPContext node names a file outside the model's folder.
void check_context_files(const Model& model, const OrtSessionOptions& options);

/// Throws if the devices' provider has compiled the model, and says that it cannot run on them.
void check_compatibility(const Model& model, std::span<const OrtEpDevice* const> devices,
                         const ContextOptions& options, const OrtLogger& logger);

/// Throws unless the plug-in may compile the group, and can do so as the session's options ask.
void check_may_compile(const Instance& instance, const Graph& group);

}  // namespace lissom::ort
