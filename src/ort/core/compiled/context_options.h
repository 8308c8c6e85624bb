// What a session's options say about EPContext models, whose nodes hold what a provider has compiled.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "lissom/options.h"
#include "lissom/ort_c_api.h"

/// The caller's functions with which plug-ins read and write their contexts, in place of files.
struct OrtEpContextConfig {
  OrtReadNamedBufferFunc read = nullptr;
  std::shared_ptr<void> read_state;
  OrtWriteNamedBufferFunc write = nullptr;
  std::shared_ptr<void> write_state;
};

namespace lissom::ort {

struct ContextOptions {
  OrtEpContextConfig functions;
  /// The model whose weights a weightless one needs. The caller keeps it.
  std::span<const std::byte> source_model;
  /// Receives the model after partitioning, with an EPContext node for each compiled partition. The flag
  /// tells whether there is any.
  std::function<void(const Model&, bool has_contexts)> receive;

  // Only configuration entries set these.
  bool is_written = false;
  bool is_embedded = false;
  bool never_runs = false;
  bool forbids_compiling = false;
  bool refuses_suboptimal = false;
  bool is_weightless = false;  // in any mode that the provider has
  OrtWeightlessSupport weightless_mode = OrtWeightlessSupport_NONE;
  std::string path;
  std::string data_file;
};

}  // namespace lissom::ort
