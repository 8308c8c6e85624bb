// Logging, and what sessions inherit from the process's one environment.
#pragma once

#include <memory>
#include <string>

#include "lissom/options.h"
#include "lissom/ort_c_api.h"

struct OrtLogger {
  bool shows(OrtLoggingLevel severity) const { return severity >= level; }
  /// Gives the message to the caller's function, or else to standard error, if it is severe enough.
  void log(OrtLoggingLevel severity, const char* message, const char* location = "") const;

  OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING;
  std::string id;
  OrtLoggingFunction function = nullptr;
  void* state = nullptr;
};

namespace lissom::ort {

struct Defaults {
  OrtLogger logger;
  int threads = 0;                       // for sessions without threads of their own
  std::shared_ptr<Allocator> allocator;  // for those with session.use_env_allocators
};

Defaults environment_defaults();
/// These reach only the sessions that are created afterwards.
void set_environment_defaults(Defaults defaults);
void set_default_log_level(int level);
void set_shared_allocator(std::shared_ptr<Allocator> allocator);

/// Throws unless the number is a level.
OrtLoggingLevel logging_level(int number);

}  // namespace lissom::ort
