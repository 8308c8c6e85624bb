// A build with LISSOM_PROVIDERS off has the CPU alone, and says so.
#include "lissom/placement.h"
#include "ort/c_api/hosting.h"
#include "ort/core/compiled/compatibility.h"
#include "ort/core/compiled/selection.h"
#include "ort/core/session_options.h"

namespace lissom {
namespace {

[[noreturn]] void lack_host(std::string_view wanted) {
  fail(ErrorCode::not_implemented,
       "'{}' needs the plug-in host, which this build of Lissom leaves out: use a full build", wanted);
}

}  // namespace

namespace ort {

void discover_hardware(std::vector<OrtHardwareDevice>& devices) {
  devices.emplace_back(OrtHardwareDeviceType_CPU, 0, 0);
}

std::span<const OrtEpDevice* const> provider_devices() {
  static const OrtEpDevice* const device = &cpu_device();
  return {&device, 1};
}

void retire_registered_plugins() {}

void request_provider(OrtSessionOptions&, ProviderRequest request) {
  if (canonical_provider_name(request.name) != cpu_provider) lack_host(request.name);
}

std::shared_ptr<const Providers> providers_for(const OrtSessionOptions& options, const OrtLogger& logger) {
  std::string absent;
  bool names_cpu = options.may_skip_providers.value_or(false);
  for (const ProviderRequest& request : options.providers) {
    const bool is_cpu = canonical_provider_name(request.name) == cpu_provider;
    names_cpu |= is_cpu;
    if (!is_cpu) append_item(absent, request.name);
  }
  if (options.forbids_cpu) lack_host("session.disable_cpu_ep_fallback");
  if (absent.empty()) return nullptr;
  if (!names_cpu) lack_host(absent);
  logger.log(
      ORT_LOGGING_LEVEL_WARNING,
      format_text("this build of Lissom has no plug-in host for {}. The model runs on the CPU.", absent)
          .c_str());
  return nullptr;
}

const OrtEpDevice* started_device(const Providers&, std::string_view) { return nullptr; }
std::shared_ptr<const Device> device_with(const OrtMemoryInfo& memory) { lack_host(memory.name); }
OrtAllocator* provider_allocator(const OrtMemoryInfo&, const OrtKeyValuePairs*) { return nullptr; }
void wait_for(OrtSyncStream&) {}

PreferredProvider preferred_provider(const OrtSessionOptions&) {
  return {"cpu", {cpu_provider, {}, {&cpu_device()}}};
}

OrtCompiledModelCompatibility compatibility_with(std::span<const OrtEpDevice* const> devices,
                                                 const std::string& /*info*/) {
  check(!devices.empty(), "no device is given");
  return OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
}

}  // namespace ort

void set_dynamic_options(const Providers&, const NamedTexts&) {}
void synchronize(const Providers&) {}
void register_provider_library(const std::string&, const std::string& path) { lack_host(path); }
void unregister_provider_library(const std::string& registration) { lack_host(registration); }
void announce_provider(const std::string&, const std::string&, const std::string&) {}
std::string canonical_provider_name(std::string_view name) {
  return std::string(name == "CPU" ? cpu_provider : name);
}
std::vector<std::string> available_providers() { return {cpu_provider}; }
std::vector<ProviderStatus> survey_providers(bool) { return {}; }
std::shared_ptr<const Device> provider_memory(const ProviderRequest& request) { lack_host(request.name); }

}  // namespace lissom
