// The options of sessions and of runs.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "lissom/providers.h"
#include "ort/c_api/environment.h"
#include "ort/c_api/key_values.h"

struct OrtSessionOptions {
  /// Whether a configuration entry is "1".
  bool is_set(const char* key) const;

  lissom::Options engine;
  OrtKeyValuePairs config;
  std::vector<const OrtCustomOpDomain*> domains;
  bool own_threads = true;
  bool load_cancelled = false;

  std::vector<lissom::ProviderRequest> providers;
  // These choose where no provider is named.
  OrtExecutionProviderDevicePolicy policy = OrtExecutionProviderDevicePolicy_DEFAULT;
  EpSelectionDelegate selector = nullptr;
  void* selector_state = nullptr;

  // What is unset here comes from the environment.
  std::optional<OrtLoggingLevel> log_level;
  OrtLogger logger;

  // Kept only to be read back.
  ExecutionMode mode = ORT_SEQUENTIAL;
  bool memory_pattern = true;
};

struct OrtRunOptions {
  std::atomic<bool> terminate = false;
  lissom::NamedTensors adapters;  // fed with the inputs
  std::string trace_prefix;
  OrtKeyValuePairs config;
  OrtSyncStream* stream = nullptr;

  // Kept only to be read back.
  std::string tag;
  int log_level = -1;
  int verbosity = 0;
};
