// Profiles as ONNX Runtime writes them: a JSON list of events, which Perfetto and chrome://tracing show.
#pragma once

#include <chrono>
#include <span>
#include <string>
#include <string_view>

#include "base/threads/mutex.h"
#include "lissom/options.h"
#include "passes/offload.h"

namespace lissom {

/// Any number of threads may add to one at once.
class Trace {
 public:
  using Time = std::chrono::steady_clock::time_point;
  static Time now() { return std::chrono::steady_clock::now(); }

  /// The file's path will be the prefix, the date and time, and ".json".
  explicit Trace(std::string_view prefix);
  /// Finishes, if that can be done without an error.
  ~Trace();

  /// Nanoseconds from 1970 to the start.
  uint64_t start_time() const { return start_time_; }
  bool recording() const { return recording_; }

  /// Adds an event of the session's that ends now.
  void add_phase(std::string_view name, Time start);
  /// Adds a run and its steps.
  void add_run(Time start, std::span<const StepProfile> steps);
  void add_events(std::span<const ProviderEvent> events);
  /// Seconds since the start.
  double elapsed() const { return since_origin(now()); }

  /// Stops recording, writes the file if it has not yet, and returns its path.
  std::string finish();

 private:
  void add(const char* category, std::string_view name, double start, double seconds,
           std::string_view details);
  double since_origin(Time time) const { return std::chrono::duration<double>(time - origin_).count(); }

  const Time origin_ = now();
  uint64_t start_time_;
  std::string path_;
  std::atomic<bool> recording_ = true;
  Mutex mutex_;
  std::string events_;
};

}  // namespace lissom
