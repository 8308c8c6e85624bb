// The options of a session, as ONNX Runtime's clients give them.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lissom/providers.h"
#include "ort/core/compiled/context_options.h"
#include "ort/core/environment.h"
#include "ort/core/key_values.h"

struct OrtSessionOptions {
  OrtSessionOptions();
  OrtSessionOptions(const OrtSessionOptions&);
  OrtSessionOptions& operator=(const OrtSessionOptions&) = delete;
  ~OrtSessionOptions();

  /// Takes a GraphOptimizationLevel. All but ORT_DISABLE_ALL mean the same.
  void set_optimization_level(int level);

  /// Replaces the model's initializer of this name, if it has one. Sessions read the tensor in place.
  void add_initializer(const std::string& name, lissom::Tensor tensor);
  /// Replaces an initializer that the model must have. The tensor is copied.
  void add_external_initializer(const std::string& name, const lissom::Tensor& tensor);
  /// The contents must last until the sessions have been created.
  void add_external_file(const std::string& name, std::span<const std::byte> contents);

  /// What the options below do not decide. Creating a session completes a copy of it.
  lissom::Options engine;
  OrtKeyValuePairs config;
  bool own_threads = true;
  bool load_cancelled = false;

  // What is unset here comes from the environment.
  int log_level = -1;
  std::string log_id;
  OrtLoggingFunction log_function = nullptr;
  void* log_state = nullptr;

  std::vector<const OrtCustomOpDomain*> domains;
  /// Set with the first domain, so that a build without custom operators links none of their code.
  std::shared_ptr<const lissom::OperatorSource> (*operators_in_domains)(const OrtSessionOptions&,
                                                                        const OrtLogger&) = nullptr;

  std::vector<lissom::ProviderRequest> providers;
  // These choose where no provider is named.
  OrtExecutionProviderDevicePolicy policy = OrtExecutionProviderDevicePolicy_DEFAULT;
  EpSelectionDelegate selector = nullptr;
  void* selector_state = nullptr;

  lissom::ort::ContextOptions context;

  // Only configuration entries set these: see with_entries_applied().
  std::optional<bool> may_skip_providers;
  bool forbids_cpu = false;
  bool keeps_small_partitions = false;
  bool records_assignment = false;
  bool shares_allocators = false;

  // Kept only to be read back.
  ExecutionMode mode = ORT_SEQUENTIAL;
  bool memory_pattern = true;
};

namespace lissom::ort {

/// The start of a trace's path, which is ONNX Runtime's own if none is given.
std::string trace_prefix(std::string given);

}  // namespace lissom::ort
