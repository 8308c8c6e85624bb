// Capturing the work of a run as a graph, which later runs replay without the host.
#pragma once

#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "host.h"

namespace example {

/// The graphs of one session, by the run's entry gpu_graph_id.
class Capture {
 public:
  /// The first run of a graph is an ordinary one, in which the host can allocate.
  void start_run(const OrtRunOptions* run) {
    const char* entry = ort->GetRunConfigEntry(run, "gpu_graph_id");
    const int id = entry ? std::atoi(entry) : 0;
    if (id == -1) return;
    const std::lock_guard lock(mutex_);
    if (runs_[id]++ > 0) capturing = &(graphs_[id] = {});
  }

  /// Captured work has not been done yet.
  static void end_run() {
    if (const Graph* graph = std::exchange(capturing, nullptr)) example::replay(*graph);
  }

  bool has(int id) const {
    const std::lock_guard lock(mutex_);
    return graphs_.contains(id);
  }

  void replay(int id) const {
    const std::lock_guard lock(mutex_);
    example::replay(graphs_.at(id));
  }

  void release(int id) {
    const std::lock_guard lock(mutex_);
    runs_.erase(id);
    graphs_.erase(id);
  }

 private:
  mutable std::mutex mutex_;
  std::map<int, int> runs_;
  std::map<int, Graph> graphs_;
};

}  // namespace example
