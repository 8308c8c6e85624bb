#pragma once

#include <span>

#include "lissom/session.h"
#include "ort/c_api/slots.h"

struct OrtModelMetadata : lissom::Metadata {};

/// Copies share the model, so that an asynchronous run may outlive the caller's session.
struct OrtSession {
  /// Runs the model. An output that is null is replaced with a new value, and any other is written in
  /// place. After a failure no output has been replaced. `devices` says where to leave the new ones.
  void run(const OrtRunOptions* options, std::span<const char* const> input_names,
           std::span<const OrtValue* const> inputs, std::span<const char* const> output_names,
           std::span<OrtValue*> outputs, std::span<const lissom::Device* const> devices = {}) const;

  lissom::Session engine;
  bool shares_allocators = false;
  std::shared_ptr<const lissom::Providers> providers;
  mutable std::shared_ptr<const void> assignment;  // what Session_GetEpGraphAssignmentInfo has listed
};
