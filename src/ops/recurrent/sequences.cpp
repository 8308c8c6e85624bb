#include "ops/recurrent/sequences.h"

#include <algorithm>

#include "ops/attention/heads.h"

namespace lissom {

void Sequences::check_offsets(const Run& run) const {
  if (!offsets) return;
  const int32_t* first = run.data<int32_t>(offsets);
  check(first[0] == 0 && first[count] == tokens && std::is_sorted(first, first + count + 1),
        "the offsets of the sequences must rise from 0 to the number of tokens, {}", tokens);
}

int64_t Sequences::start(const Run& run, int64_t sequence) const {
  return offsets ? run.data<int32_t>(offsets)[sequence] : tokens / count * sequence;
}

int64_t Sequences::captured(const Run& run, int64_t sequence) const {
  if (!capture_counts) return 0;
  return std::clamp<int64_t>(run.data<int32_t>(capture_counts)[sequence], 0,
                             std::min(capacity, start(run, sequence + 1) - start(run, sequence)));
}

Dim sequence_count(const Inference& op, size_t offsets) {
  const Dim count = dims_of_rank(op, offsets, 1)[0];
  check(may_be_at_most(2, count), "the offsets must describe at least one sequence");
  return count - 1;
}

int64_t capture_capacity(const Inference& op, size_t capture_counts, Dim sequences) {
  const int64_t capacity = op.node.integer("state_update_capacity");
  check(capacity >= 0 && capacity <= 8, "state_update_capacity must be from 0 to 8, not {}", capacity);
  check(op.has_input(capture_counts) == (capacity > 0),
        "'capture_count' must be given if state_update_capacity is positive, and only then");
  check_dims(op, capture_counts, {sequences});
  return capacity;
}

void allow_overwriting(Binding& op, const Operand& output, const Operand& input) {
  size_t readers = 0;
  for (size_t i = 0; i < op.input_count(); ++i) readers += op.strided_input(i).ref.buffer == input.ref.buffer;
  if (output && input && readers <= 1) op.allow_in_place(output, input);
}

void check_runs_on_cpu(bool condition, const char* what) {
  if (!condition) fail(ErrorCode::not_implemented, "the CPU does not support {}", what);
}

}  // namespace lissom
