#include "ort/host/loader/registry.h"

#include <algorithm>
#include <cstdlib>
#include <forward_list>

#include "lissom/placement.h"
#include "lissom/providers.h"
#include "ort/c_api/hosting.h"
#include "ort/host/loader/catalog.h"
#include "ort/host/loader/library.h"
#include "ort/host/loader/machine.h"

namespace lissom {
namespace ort {
namespace {

struct Installation {
  std::string provider;  // empty for a file in LISSOM_PROVIDER_PATH, which must be loaded to tell
  std::string path;
  std::string problem;
};

struct LoadedPlugin {
  std::string registration;  // empty if it was found installed
  std::string path;
  std::vector<std::shared_ptr<Factory>> factories;
  bool ends_with_environment = false;
};

void find_in_folder(const std::string& folder, std::vector<Installation>& found) {
  for (const KnownProvider& known : known_providers()) {
    for (std::string_view names = known.libraries; !names.empty();) {
      const std::string_view name = take_until(names, ' ');
      for (const std::string& place : {format_text("{}/{}", folder, known.module), folder, folder + "/lib"}) {
        std::string path = format_text(library_pattern, place, name);
        if (os::exists(path)) found.push_back({known.name, std::move(path)});
      }
    }
  }
}

class Registry {
 public:
  static Registry& instance() {
    static Registry& registry = *new Registry;  // never destroyed: drivers are gone by then
    return registry;
  }

  /// The user's own come first, then what Python found, then what lies beside Lissom's package.
  std::vector<Installation> installations() const {
    std::vector<Installation> found;
    const char* variable = std::getenv("LISSOM_PROVIDER_PATH");
    for (std::string_view list = variable ? variable : ""; !list.empty();) {
      const std::string entry(take_until(list, path_list_separator));
      if (is_folder(entry)) {
        find_in_folder(entry, found);
      } else if (!entry.empty()) {
        found.push_back({"", entry});
      }
    }
    found.insert(found.end(), announced.begin(), announced.end());
    constexpr std::string_view in_package = "lissom/lib";
    std::string own = own_folder();
    std::ranges::replace(own, '\\', '/');
    if (own.ends_with(in_package)) find_in_folder(own.substr(0, own.size() - in_package.size() - 1), found);
    return found;
  }

  LoadedPlugin* loaded_from(const std::string& path) {
    const auto found = std::ranges::find(plugins, os::resolved_path(path), &LoadedPlugin::path);
    return found == plugins.end() || found->path.empty() ? nullptr : &*found;
  }

  LoadedPlugin& load(const std::string& name, const std::string& path) {
    std::vector<std::shared_ptr<Factory>> factories = load_plugin(name, path);
    return plugins.emplace_back(LoadedPlugin{"", os::resolved_path(path), std::move(factories)});
  }

  /// Returns the problem, if there is one. A failure is not remembered, since the user may mend its cause.
  std::string try_to_load(const Installation& installed) {
    if (!installed.problem.empty() || loaded_from(installed.path)) return installed.problem;
    try {
      load(installed.provider, installed.path);
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  }

  std::shared_ptr<Factory> find(const std::string& name) const {
    for (const LoadedPlugin& plugin : plugins) {
      for (const auto& factory : plugin.factories) {
        if (lower_case(canonical_provider_name(factory->name)) == lower_case(name)) return factory;
      }
    }
    return nullptr;
  }

  std::recursive_mutex mutex;  // a plug-in that is being loaded may ask about the others
  std::vector<LoadedPlugin> plugins;
  // An environment often ends at exit, when drivers are gone, so its plug-ins last until the next
  // registration.
  std::vector<LoadedPlugin> retired;
  std::vector<Installation> announced;
  std::forward_list<std::vector<const OrtEpDevice*>> device_lists;  // callers keep pointers into them
};

std::vector<std::string> usable_names(bool loads) {
  std::vector<std::string> names;
  for (const ProviderStatus& status : survey_providers(loads)) {
    if (status.problem.empty()) names.push_back(status.name);
  }
  names.emplace_back(cpu_provider);
  return names;
}

std::string absence_of(const std::string& name) {
  if (const KnownProvider* known = find_known_provider(name))
    return format_text("{} is not installed. {}", known->name, known->remedy);
  std::string others;
  for (const std::string& other : usable_names(false)) append_item(others, other);
  return format_text(
      "there is no provider '{}': there are {}. Register its plug-in, or name it in "
      "LISSOM_PROVIDER_PATH",
      name, others);
}

}  // namespace

std::shared_ptr<Factory> require_provider(const std::string& asked) {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  const std::string name = canonical_provider_name(asked);
  std::shared_ptr<Factory> factory = registry.find(name);
  std::string problem, stray_problems;
  for (const Installation& installed : factory ? std::vector<Installation>() : registry.installations()) {
    if (!installed.provider.empty() && installed.provider != name) continue;
    const std::string failure = registry.try_to_load(installed);
    if ((factory = registry.find(name))) break;
    if (installed.provider.empty() && !failure.empty())
      stray_problems += ". In LISSOM_PROVIDER_PATH, " + failure;
    if (!installed.provider.empty() && problem.empty()) problem = failure;
  }
  if (!factory && !problem.empty()) fail(provider_failure, "{} cannot be loaded: {}", name, problem);
  if (!factory) fail(provider_failure, "{}{}", absence_of(name), stray_problems);
  if (factory->devices.empty()) fail(provider_failure, "{}", factory->problem);
  return factory;
}

std::vector<std::shared_ptr<Factory>> loaded_factories() {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  std::vector<std::shared_ptr<Factory>> factories;
  for (const LoadedPlugin& plugin : registry.plugins)
    factories.insert(factories.end(), plugin.factories.begin(), plugin.factories.end());
  return factories;
}

std::span<const OrtEpDevice* const> provider_devices() {
  std::vector<const OrtEpDevice*> devices = {&cpu_device()};
  for (const ProviderStatus& status : survey_providers(true))
    devices.insert(devices.end(), status.devices.begin(), status.devices.end());
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  if (registry.device_lists.empty() || registry.device_lists.front() != devices)
    registry.device_lists.push_front(std::move(devices));
  return registry.device_lists.front();
}

void RegisterExecutionProviderLibrary(OrtEnv*, const char* name, const ORTCHAR_T* path) {
  Registry& registry = Registry::instance();
  std::vector<LoadedPlugin> retired;
  if (const std::lock_guard lock(registry.mutex); true) retired.swap(registry.retired);
  retired.clear();  // outside the lock, since that may wait for a run
  const std::lock_guard lock(registry.mutex);
  register_provider_library(name, utf8(path));
  std::ranges::find(registry.plugins, name, &LoadedPlugin::registration)->ends_with_environment = true;
}

void retire_registered_plugins() {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  for (LoadedPlugin& plugin : registry.plugins) {
    if (plugin.ends_with_environment) registry.retired.push_back(std::move(plugin));
  }
  std::erase_if(registry.plugins, [](const LoadedPlugin& plugin) { return plugin.ends_with_environment; });
}

void UnregisterExecutionProviderLibrary(OrtEnv*, const char* name) { unregister_provider_library(name); }

void GetHardwareDeviceEpIncompatibilityDetails(const OrtEnv*, const char* name,
                                               const OrtHardwareDevice* hardware,
                                               OrtDeviceEpIncompatibilityDetails** out) {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  const std::shared_ptr<Factory> factory = registry.find(canonical_provider_name(name));
  check(factory || std::string_view(name) == cpu_provider, "the provider '{}' is not registered", name);
  OrtDeviceEpIncompatibilityDetails details =
      factory ? factory->objection_to(*hardware) : decltype(details)();
  if (!factory && hardware->type != OrtHardwareDeviceType_CPU)
    details.reasons = OrtDeviceEpIncompatibility_DEVICE_INCOMPATIBLE;
  *out = new OrtDeviceEpIncompatibilityDetails(std::move(details));
}

}  // namespace ort

void register_provider_library(const std::string& registration, const std::string& path) {
  ort::Registry& registry = ort::Registry::instance();
  const std::lock_guard lock(registry.mutex);
  check(!registration.empty(), "a plug-in needs a name to be registered under");
  check(std::ranges::count(registry.plugins, registration, &ort::LoadedPlugin::registration) == 0,
        "a plug-in is already registered as '{}'", registration);
  ort::LoadedPlugin* found = registry.loaded_from(path);
  (found && found->registration.empty() ? *found : registry.load(registration, path)).registration =
      registration;
}

void unregister_provider_library(const std::string& registration) {
  ort::Registry& registry = ort::Registry::instance();
  ort::LoadedPlugin plugin;  // released after the lock, since that may wait for a run
  const std::lock_guard lock(registry.mutex);
  const auto found = std::ranges::find(registry.plugins, registration, &ort::LoadedPlugin::registration);
  check(!registration.empty() && found != registry.plugins.end(), "no plug-in is registered as '{}'",
        registration);
  plugin = std::move(*found);
  registry.plugins.erase(found);
}

void announce_provider(const std::string& name, const std::string& path, const std::string& problem) {
  ort::Registry& registry = ort::Registry::instance();
  const std::lock_guard lock(registry.mutex);
  const std::string provider = canonical_provider_name(name);
  std::erase_if(registry.announced,
                [&](const ort::Installation& earlier) { return earlier.provider == provider; });
  registry.announced.push_back({provider, path, problem});
}

std::string canonical_provider_name(std::string_view name) {
  if (has_word("cpu cpuexecutionprovider", lower_case(name))) return cpu_provider;
  const ort::KnownProvider* known = ort::find_known_provider(name);
  return std::string(known ? known->name : name);
}

std::vector<ProviderStatus> survey_providers(bool loads) {
  ort::Registry& registry = ort::Registry::instance();
  const std::lock_guard lock(registry.mutex);
  std::vector<ProviderStatus> statuses;
  for (const ort::KnownProvider& known : ort::known_providers())
    statuses.push_back({.name = known.name, .package = known.module, .problem = ort::absence_of(known.name)});
  const auto status_of = [&](const std::string& name) -> ProviderStatus& {
    const auto found = std::ranges::find(statuses, name, &ProviderStatus::name);
    return found == statuses.end() ? statuses.emplace_back(ProviderStatus{name}) : *found;
  };
  for (const ort::Installation& installed : registry.installations()) {
    const bool is_file = installed.provider.empty();
    if (!is_file && (registry.find(installed.provider) || !status_of(installed.provider).library.empty()))
      continue;
    const std::string problem = loads || is_file ? registry.try_to_load(installed) : installed.problem;
    if (is_file && problem.empty()) continue;
    ProviderStatus& status = status_of(is_file ? installed.path : installed.provider);
    status.library = installed.path;
    status.problem = problem;
  }
  for (const auto& factory : ort::loaded_factories()) {
    ProviderStatus& status = status_of(canonical_provider_name(factory->name));
    status.library = factory->library;
    status.version = factory->version;
    status.devices.insert(status.devices.end(), factory->devices.begin(), factory->devices.end());
    status.problem = status.devices.empty() ? factory->problem : "";
  }
  return statuses;
}

std::vector<std::string> available_providers() { return ort::usable_names(true); }

}  // namespace lissom
