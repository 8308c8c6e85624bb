// The options of sessions and of runs.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "lissom/options.h"
#include "ort/environment.h"
#include "ort/key_values.h"

struct OrtSessionOptions {
  lissom::Options engine;
  OrtKeyValuePairs config;
  std::vector<const OrtCustomOpDomain*> domains;
  bool own_threads = true;
  bool load_cancelled = false;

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

  // Kept only to be read back.
  std::string tag;
  int log_level = -1;
  int verbosity = 0;
};
