// What a profile says of a step.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/threads/thread_pool.h"
#include "lissom/options.h"
#include "ops/core/steps/step_list.h"

namespace lissom {

inline std::string_view operator_of(const Step& step) {
  return step.node ? std::string_view(step.node->type) : "Copy";
}

/// Times one step, from its construction to its end, into the step's entry.
class StepTimer {
 public:
  StepTimer(StepProfile& entry, std::chrono::steady_clock::time_point run_start);
  ~StepTimer();

 private:
  double seconds_into_run() const;

  StepProfile& entry_;
  std::chrono::steady_clock::time_point run_start_;
  LoopRecorder loops_;
};

/// `step` is an element of `list.steps`.
void describe_step(const StepList& list, const Step& step, StepProfile& entry);

/// Appends the labels of the model's nodes that a node stands for.
void list_origins(const Node& node, std::vector<std::string>& labels);

}  // namespace lissom
