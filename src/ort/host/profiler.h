// A plug-in's own profiler, whose events join the session's trace.
#pragma once

#include <chrono>
#include <mutex>
#include <vector>

#include "ort/host/loader/factory.h"
#include "passes/offload.h"

namespace lissom::ort {

class PluginProfiler {
 public:
  explicit PluginProfiler(const Factory& factory) : factory_(factory) {}
  PluginProfiler(const PluginProfiler&) = delete;
  PluginProfiler& operator=(const PluginProfiler&) = delete;
  ~PluginProfiler();

  /// Does nothing if the plug-in has no profiler.
  void start(OrtEp* ep, double elapsed);
  /// Tells the plug-in which node its events belong to.
  void surround(const Node& node, FunctionRef<void()> work);
  void finish(std::vector<ProviderEvent>& events);

 private:
  using Clock = std::chrono::steady_clock;

  int64_t microseconds() const {
    return std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - origin_).count();
  }

  const Factory& factory_;
  OrtEpProfilerImpl* plugin_ = nullptr;
  std::atomic<bool> is_recording_ = false;
  std::mutex mutex_;
  Clock::time_point origin_;  // of the trace
  uint64_t last_id_ = 0;
};

}  // namespace lissom::ort
