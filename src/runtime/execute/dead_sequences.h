#pragma once

#include <span>

#include "runtime/schedule/schedule.h"

namespace lissom {

/// Frees the sequences that a step was the last to read. Each holds a list of all its items, so a chain of
/// insertions would take quadratic memory. Other dynamic values live until the run ends.
void free_dead_sequences(const Schedule& schedule, const Schedule::FlatStep& step,
                         std::span<Value> dynamic_values);

}  // namespace lissom
