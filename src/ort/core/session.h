// A session, as ONNX Runtime's options make it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "lissom/session.h"
#include "ort/core/session_options.h"

namespace lissom::ort {
struct EditedModel;
}

/// Copies share the model, so that an asynchronous run or a binding may outlive the caller's session.
struct OrtSession {
  /// Waits for all work on the session's devices, also that which other libraries have queued.
  void synchronize() const;
  void set_dynamic_options(const lissom::NamedTexts& options) const;

  lissom::Session engine;
  bool shares_allocators = false;
  std::shared_ptr<const lissom::Providers> providers;  // null if all is left to the CPU
  mutable std::shared_ptr<const void> assignment;      // the plug-in host's list of what runs where
  /// Set until a model editor's session is finalized. Its engine is an outline so long.
  std::shared_ptr<lissom::ort::EditedModel> edited;
};

namespace lissom::ort {

/// The logger that a session with these options has.
OrtLogger session_logger(const OrtSessionOptions& options);

/// A copy in which the entries have taken effect, and whose `engine` is all that loading needs.
OrtSessionOptions completed(const OrtSessionOptions& options);

/// Throws if the caller has asked that loading end.
void check_not_cancelled(const OrtSessionOptions& options);

/// Loads the file at `path`, or `bytes` if that is null. Warnings go to `engine.on_warning` if the options
/// have one, and else to the logger; the log level silences both.
OrtSession create_session(const char* path, std::span<const std::byte> bytes,
                          const OrtSessionOptions& options);
/// The same for a model that was built by calls.
OrtSession create_session(Model&& model, const OrtSessionOptions& options);

/// The plug-in host defines this. The options' entries have been applied. Null leaves all to the CPU.
std::shared_ptr<const Providers> providers_for(const OrtSessionOptions& options, const OrtLogger& logger);

}  // namespace lissom::ort
