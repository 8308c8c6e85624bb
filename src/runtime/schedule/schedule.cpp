#include "runtime/schedule/schedule.h"

#include "runtime/schedule/memory_plan.h"

namespace lissom {

void Schedule::append(const Node* node, const Routine& routine, std::span<const uint32_t> parameters) {
  const auto first_step = static_cast<uint32_t>(steps.size()),
             first_number = static_cast<uint32_t>(numbers.size());
  numbers.insert(numbers.end(), parameters.begin(), parameters.end());
  for (size_t i = routine.first_own_buffer; i < routine.buffers.size(); ++i)
    numbers.push_back(static_cast<uint32_t>(buffers.size() + i - routine.first_own_buffer));
  for (const Buffer& local : std::span(routine.buffers).subspan(routine.first_own_buffer)) {
    Buffer& buffer = buffers.emplace_back(local);
    buffer.last_step = buffer.first_step += first_step;
    buffer.written_before_step += first_step;
    buffer.may_replace = numbers[first_number + local.may_replace];
    if (buffer.storage == Storage::dynamic) buffer.index = dynamic_count++;
  }

  const auto call = static_cast<uint32_t>(calls.size());
  calls.push_back({node, routine.body, first_step, first_number});
  if (!routine.body) return;
  for (const Step& step : routine.body->steps)
    steps.push_back({step.body.reference(), first_number, routine.body->slices, call});
  for (const uint32_t number : std::span(numbers).subspan(first_number)) {
    buffers[number].used = true;
    buffers[number].last_step = static_cast<uint32_t>(steps.size() - 1);
  }
}

void Schedule::replace_body(uint32_t call, const Routine& routine) {
  calls[call].body = routine.body;
  for (uint32_t i = 0; i < routine.step_count(); ++i) {
    FlatStep& step = steps[calls[call].first_step + i];
    step.body = routine.body->steps[i].body.reference();
    step.slices = routine.body->slices;
  }
}

void Schedule::keep_alive(uint32_t buffer) {
  buffers[buffer].used = true;
  buffers[buffer].last_step = static_cast<uint32_t>(steps.size());
}

void Schedule::plan_memory() { arena_bytes = plan_arena(buffers); }

}  // namespace lissom
