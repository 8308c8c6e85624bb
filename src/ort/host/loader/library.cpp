#include "ort/host/loader/library.h"

#include <algorithm>

#include "ort/c_api/environment.h"
#include "ort/host/loader/catalog.h"
#include "ort/host/loader/machine.h"

namespace lissom::ort {
namespace {

/// The library that the loader's message says it could not find, or an empty text.
std::string missing_dependency(std::string_view message, const std::string& path) {
  size_t end = message.find(": cannot open shared object file");  // glibc
  size_t start = end == std::string_view::npos ? end : message.rfind(' ', end);
  for (const std::string_view prefix :
       {"Error loading shared library ", "Library not loaded: "}) {  // musl, macOS
    if (const size_t found = message.find(prefix); found != std::string_view::npos) {
      start = found + prefix.size() - 1;
      end = message.find_first_of(":\n", start);
    }
  }
  if (start == std::string_view::npos) return {};
  const std::string name(message.substr(start + 1, end - start - 1));
  return path.ends_with(name) ? "" : name;
}

/// Some wheels bundle their dependencies under longer names, and with no search path that leads to them.
void* open_with_neighbours(const std::string& path, int attempts_left = 16) {
  try {
    return os::open_library(path);
  } catch (const Error& error) {
    const std::string missing = missing_dependency(error.what(), path);
    if (missing.empty()) throw;
    const std::string folder = path.substr(0, path.find_last_of(os::path_separators) + 1);
    for (const std::string& name : folder_entries(folder)) {
      if (attempts_left == 0 || !name.starts_with(missing)) continue;
      open_with_neighbours(folder + name, attempts_left - 1);
      return open_with_neighbours(path, attempts_left - 1);
    }
    fail(provider_failure, "'{}' needs the library {}, which was not found. {}", path, missing,
         remedy_for_missing(missing));
  }
}

/// What a plug-in logs outside its sessions. Its last error often is the only reason that it gives.
struct PluginLog {
  static void write(void* state, OrtLoggingLevel level, const char*, const char*, const char* location,
                    const char* message) {
    auto& log = *static_cast<PluginLog*>(state);
    if (level >= ORT_LOGGING_LEVEL_ERROR && log.is_loading) {
      log.last_error = message;
    } else {
      environment_defaults().logger.log(level, message, location);
    }
  }

  OrtLogger logger = {std::min(environment_defaults().logger.level, ORT_LOGGING_LEVEL_ERROR), "", &write,
                      this};
  std::atomic<bool> is_loading = true;
  std::string last_error;
};

}  // namespace

std::vector<std::shared_ptr<Factory>> load_plugin(const std::string& registration, const std::string& path) {
  // Microsoft's plug-ins would report to Microsoft by default, and Lissom promises that nothing does.
  default_variable("ORT_DISABLE_TELEMETRY", "1");
  const bool searched = path.find_first_of(os::path_separators) == std::string::npos;
  if (!searched && !os::exists(path)) fail(ErrorCode::no_such_file, "there is no plug-in at '{}'", path);
  void* library = open_with_neighbours(path);
  const auto create = reinterpret_cast<CreateEpApiFactoriesFn>(os::find_symbol(library, "CreateEpFactories"));
  const auto release = reinterpret_cast<ReleaseEpApiFactoryFn>(os::find_symbol(library, "ReleaseEpFactory"));
  if (!create || !release) {
    fail(provider_failure, "'{}' is no plug-in of an execution provider: it does not export {}", path,
         create ? "ReleaseEpFactory" : "CreateEpFactories");
  }

  static auto& logs = *new std::vector<std::unique_ptr<PluginLog>>;  // a plug-in may keep its logger for good
  PluginLog& log = *logs.emplace_back(std::make_unique<PluginLog>());
  OrtEpFactory* made[16] = {};
  size_t count = 0;
  call_plugin(format_text("the plug-in '{}'", path), "to load", [&] {
    return create(registration.c_str(), &api_base, &log.logger, made, std::size(made), &count);
  });
  std::vector<std::shared_ptr<Factory>> factories;
  for (OrtEpFactory* factory : std::span(made, std::min(count, std::size(made)))) {
    if (factory) factories.push_back(std::make_shared<Factory>(factory, release, path));
  }
  if (factories.empty()) fail(provider_failure, "the plug-in '{}' offers no provider", path);
  for (const auto& factory : factories) {
    factory->find_devices();
    if (factory->devices.empty() && !log.last_error.empty())
      factory->problem += ". It says: " + log.last_error;
  }
  log.is_loading = false;
  return factories;
}

}  // namespace lissom::ort
