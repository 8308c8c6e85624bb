// Accelerators: the plug-ins that vendors publish for ONNX Runtime. This is in the library lissom::ort.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lissom/device.h"
#include "lissom/options.h"

struct OrtEpDevice;

namespace lissom {

struct ProviderRequest {
  /// "WebGpuExecutionProvider", or a short name such as "webgpu".
  std::string name;
  NamedTexts options;
  /// From ProviderStatus::devices. Without them the options device_type and device_id choose one.
  std::vector<const OrtEpDevice*> devices;
};

struct ProviderChoice {
  /// In order of preference. If the CPU is among them, one that is missing or fails to start is a warning.
  std::vector<ProviderRequest> providers;
  /// ONNX Runtime's configuration entries, which plug-ins read too.
  NamedTexts config;
  /// The least severity, from 0 (verbose) to 4 (fatal), at which their messages go to standard error.
  int log_severity = 2;
};

/// For Options::providers. Plug-ins are loaded when a session needs them. Null if all is left to the CPU.
std::shared_ptr<const Providers> choose_providers(const ProviderChoice& choice);

/// Passes options to the providers of the sessions that were made with this choice.
void set_dynamic_options(const Providers& providers, const NamedTexts& options);

/// Waits for all work on their devices, also that which other libraries have queued.
void synchronize(const Providers& providers);

/// Loads a plug-in. Throws the cause and the remedy if it cannot be loaded.
void register_provider_library(const std::string& registration, const std::string& path);
/// Sessions and tensors that use the plug-in keep working.
void unregister_provider_library(const std::string& registration);

/// Tells where a provider's plug-in is installed, without loading it. With an empty path, `problem` says why
/// its package could not tell.
void announce_provider(const std::string& name, const std::string& path, const std::string& problem = {});

/// The full name of a well-known provider, or else the name itself.
std::string canonical_provider_name(std::string_view name);

/// The providers whose plug-ins load and find a device, and last the CPU. This loads all that are installed.
std::vector<std::string> available_providers();

struct ProviderStatus {
  std::string name;
  std::string package;  // the Python module of a well-known plug-in
  std::string library;  // empty if none is installed
  std::string version;
  std::string problem;  // the cause and the remedy, if it has no device
  std::vector<const OrtEpDevice*> devices;
};

/// The well-known providers and all others that are installed, without the CPU. Each is loaded only if
/// `loads`, and is otherwise only named.
std::vector<ProviderStatus> survey_providers(bool loads);

/// The memory of a provider's device, for tensors that are made outside a run.
std::shared_ptr<const Device> provider_memory(const ProviderRequest& request);

}  // namespace lissom
