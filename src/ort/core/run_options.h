// The options of a run, as ONNX Runtime's clients give them.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "lissom/options.h"
#include "lissom/ort_c_api.h"
#include "ort/core/key_values.h"

struct OrtLoraAdapter {
  std::shared_ptr<const lissom::NamedTensors> tensors;
};

/// A run reads these when it starts. Only `terminate` reaches runs that are under way.
struct OrtRunOptions {
  std::atomic<bool> terminate = false;
  /// Their tensors are fed with the inputs, and replace those of the same names.
  std::vector<OrtLoraAdapter> adapters;
  std::string trace_prefix;
  OrtKeyValuePairs config;
  OrtSyncStream* stream = nullptr;

  // Runs log nothing, so these are only checked and read back.
  std::string tag;
  int log_level = -1;
  int verbosity = 0;
};
