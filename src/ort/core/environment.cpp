#include "ort/core/environment.h"

#include <cstdio>
#include <mutex>
#include <utility>

#include "base/check.h"
#include "base/threads/mutex.h"

void OrtLogger::log(OrtLoggingLevel severity, const char* message, const char* location) const {
  if (!shows(severity)) return;
  if (function) return function(state, severity, "lissom", id.c_str(), location, message);
  static constexpr char names[][8] = {"verbose", "info", "warning", "error", "fatal"};
  std::fprintf(stderr, "lissom: %s: %s\n", names[severity], message);
}

namespace lissom::ort {
namespace {

struct GuardedDefaults {
  Mutex mutex;
  Defaults defaults;
};

GuardedDefaults& guarded_defaults() {
  static auto& instance = *new GuardedDefaults;  // never destroyed: clients release theirs from exit handlers
  return instance;
}

}  // namespace

Defaults environment_defaults() {
  const std::lock_guard lock(guarded_defaults().mutex);
  return guarded_defaults().defaults;
}

void set_environment_defaults(Defaults defaults) {
  const std::lock_guard lock(guarded_defaults().mutex);
  guarded_defaults().defaults = std::move(defaults);
}

void set_default_log_level(int level) {
  const std::lock_guard lock(guarded_defaults().mutex);
  guarded_defaults().defaults.logger.level = logging_level(level);
}

void set_shared_allocator(std::shared_ptr<Allocator> allocator) {
  const std::lock_guard lock(guarded_defaults().mutex);
  guarded_defaults().defaults.allocator.swap(allocator);
}

OrtLoggingLevel logging_level(int number) {
  check(number >= ORT_LOGGING_LEVEL_VERBOSE && number <= ORT_LOGGING_LEVEL_FATAL,
        "a log severity level is 0 to 4, not {}", number);
  return static_cast<OrtLoggingLevel>(number);
}

}  // namespace lissom::ort
