// What a profile says of a step.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "base/threads/thread_pool.h"
#include "lissom/options.h"
#include "ops/core/routine/routine.h"

namespace lissom {

/// The node is null for a plain copy.
inline std::string_view operator_of(const Node* node) { return node ? std::string_view(node->type) : "Copy"; }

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

/// Fills one entry for each step of a node's routine.
void describe_steps(const Node* node, const RoutineBody& body, StepProfile* entries);

/// A node that binding has made lists the labels of its origins under this name.
inline constexpr std::string_view origins_attribute = "lissom.origins";

/// Appends the labels of the model's nodes that a node stands for.
void list_origins(const Node& node, std::vector<std::string>& labels);

}  // namespace lissom
