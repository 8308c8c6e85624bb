#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lissom {

/// How a session is made.
struct Options {
  /// The most threads that one run uses, the caller's included. 0 means default_thread_count().
  int threads = 0;
  /// Whether to fold, merge and fuse nodes. Without it each node runs as the model spells it.
  bool rewrite = true;
  /// Where the external data of a model given as bytes lies. Without it such a model is refused.
  std::string external_data_folder;
  /// Fixes the inputs' free dimensions that have these names.
  std::vector<std::pair<std::string, int64_t>> dimensions;
  /// Receives each warning. Without it warnings go to standard error.
  std::function<void(std::string_view)> on_warning;
  /// Hears of each rewrite whose pattern matched at a node, with the reason if it then declined.
  std::function<void(std::string_view rewrite, std::string_view node, std::string_view declined)> on_rewrite;
};

/// One executed step of a profiled run.
struct StepProfile {
  std::string op;                  // the operator that ran, after fusion
  std::vector<std::string> nodes;  // the model's nodes that it stands for
  std::string shapes;              // "[1,16,384], [384,384] -> [1,16,384]"
  double flops = 0;
  double start = 0;  // seconds since the run began
  double seconds = 0;
};

/// How one run goes.
struct RunOptions {
  /// Once this is true, from any thread, the run ends with an Error.
  const std::atomic<bool>* cancel = nullptr;
  /// Receives an entry for each step, in the order of execution.
  std::vector<StepProfile>* profile = nullptr;
};

}  // namespace lissom
