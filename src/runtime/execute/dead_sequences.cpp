#include "runtime/execute/dead_sequences.h"

namespace lissom {

void free_dead_sequences(const Schedule& schedule, const Schedule::FlatStep& step,
                         std::span<Value> dynamic_values) {
  const size_t next = step.call + 1;
  const size_t end =
      next < schedule.calls.size() ? schedule.calls[next].first_number : schedule.numbers.size();
  for (size_t i = step.first_number; i < end; ++i) {
    const Buffer& buffer = schedule.buffers[schedule.numbers[i]];
    if (buffer.storage != Storage::dynamic || buffer.last_step != &step - schedule.steps.data()) continue;
    // The items stay alive in whatever was taken from the sequence, and a tensor of strings owns its text.
    Value& value = dynamic_values[buffer.index];
    if (value.kind() == ValueKind::sequence) value = {};
  }
}

}  // namespace lissom
