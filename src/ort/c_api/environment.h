// The process's one environment, and logging.
#pragma once

#include <string>

#include "ort/c_api/key_values.h"

struct OrtLogger {
  /// Gives the message to the caller's function, or else to standard error, if it is severe enough.
  void log(OrtLoggingLevel severity, const char* message, const char* location = "") const;

  OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING;
  std::string id;
  OrtLoggingFunction function = nullptr;
  void* state = nullptr;
};

namespace lissom::ort {

/// What a session inherits from the environment.
struct Defaults {
  OrtLogger logger;
  int threads = 0;  // for sessions without threads of their own
};

Defaults environment_defaults();
/// The configuration entries that the environment was made with, which plug-ins read.
OrtKeyValuePairs environment_config();

/// The allocator that is registered for this memory, or null.
OrtAllocator* registered_allocator(const OrtMemoryInfo& memory);

/// Throws unless the number is a level.
OrtLoggingLevel logging_level(int number);

}  // namespace lissom::ort
