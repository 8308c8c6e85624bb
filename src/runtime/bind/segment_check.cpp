#include "runtime/bind/segment_check.h"

#include "ops/core/steps/memory_check.h"

namespace lissom {

void check_memory(const Segment& segment, std::span<const Operand> operands) {
  const StepList& list = segment.list;
  for (const Operand& operand : operands) check_view(operand, list.buffers);
  check_arena(list.buffers, segment.arena_bytes);
  for (const Operand& output : segment.outputs) {
    if (output.kind == ValueKind::tensor && !list.fills_its_buffer(output)) {
      fail(ErrorCode::fail, "internal error: the output {}{} stands for a buffer of {} bytes", output.type,
           output.shape, list.buffers[output.ref.buffer].bytes);
    }
  }
}

}  // namespace lissom
