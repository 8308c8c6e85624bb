// What the clients' OrtEnv holds besides the defaults of sessions.
#pragma once

#include <string_view>

#include "ort/c_api/slots.h"
#include "ort/core/environment.h"
#include "ort/core/key_values.h"

namespace lissom::ort {

/// The process's one.
OrtEnv& environment();

/// The configuration entries that the environment was made with, which plug-ins read.
OrtKeyValuePairs environment_config();

/// The allocator that is registered for this memory, or null.
OrtAllocator* registered_allocator(const OrtMemoryInfo& memory);
/// Registers the library's allocator for this memory, or its plug-in's. `settings` may be null.
void share_own_allocator(std::string_view provider, const OrtMemoryInfo& memory, const OrtArenaCfg* settings);

}  // namespace lissom::ort
