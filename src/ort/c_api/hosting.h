// What the rest of the library asks of the plug-in host. In a build without one, host/without_host.cpp
// answers.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "lissom/providers.h"
#include "ort/c_api/devices.h"
#include "ort/c_api/environment.h"
#include "ort/core/session.h"

namespace lissom::ort {

/// The CPU first.
void discover_hardware(std::vector<OrtHardwareDevice>& devices);
/// The CPU's, then those of all plug-ins, which this loads. The list lasts as long as the process.
std::span<const OrtEpDevice* const> provider_devices();

/// Appends to the options' providers. Throws the cause and the remedy if the provider cannot be had.
void request_provider(OrtSessionOptions& options, ProviderRequest request);

/// Unregisters the plug-ins that clients have registered with the environment, as it ends.
void retire_registered_plugins();

/// Null unless a session with these providers has started the one of this name.
const OrtEpDevice* started_device(const Providers& providers, std::string_view provider);

/// The memory of a loaded plug-in. Throws if none has it.
std::shared_ptr<const Device> device_with(const OrtMemoryInfo& memory);
/// The allocator that all users of a plug-in's memory share, or null.
OrtAllocator* provider_allocator(const OrtMemoryInfo& memory, const OrtKeyValuePairs* options = nullptr);
void wait_for(OrtSyncStream& stream);

}  // namespace lissom::ort
