// What a profile says of a step, besides its time.
#pragma once

#include <string>
#include <vector>

#include "lissom/options.h"
#include "ops/core/steps/step_list.h"

namespace lissom {

inline std::string_view operator_of(const Step& step) {
  return step.node ? std::string_view(step.node->type) : "Copy";
}

/// `step` is an element of `list.steps`.
void describe_step(const StepList& list, const Step& step, StepProfile& entry);

/// Appends the labels of the model's nodes that a node stands for.
void list_origins(const Node& node, std::vector<std::string>& labels);

}  // namespace lissom
