// The options of a run, as ONNX Runtime's clients give them.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "lissom/options.h"
#include "lissom/ort_c_api.h"
#include "ort/core/key_values.h"

struct OrtLoraAdapter {
  lissom::NamedTensors tensors;
};

/// A run reads these when it starts. Only `terminate` reaches runs that are under way.
struct OrtRunOptions {
  /// Runs feed its tensors after their inputs and earlier adapters, so the last of a name counts.
  void add_adapter(const OrtLoraAdapter& adapter);

  std::atomic<bool> terminate = false;
  std::shared_ptr<const lissom::NamedTensors> adapter_tensors;  // null without adapters
  std::string trace_prefix;
  OrtKeyValuePairs config;
  OrtSyncStream* stream = nullptr;

  // Runs log nothing, so these are only checked and read back.
  std::string tag;
  int log_level = -1;
  int verbosity = 0;
};
