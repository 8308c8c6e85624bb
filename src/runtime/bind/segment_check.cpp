#include "runtime/bind/segment_check.h"

#include "base/check.h"
#include "runtime/schedule/memory_check.h"

namespace lissom {

void check_memory(const Segment& segment, std::span<const Operand> operands) {
  const std::span<const Buffer> buffers = segment.schedule.buffers;
  for (const Operand& operand : operands) check_view(operand, buffers);
  check_arena(buffers, segment.schedule.arena_bytes);
  for (const Operand& output : segment.outputs) {
    if (output.kind == ValueKind::tensor && !fills_its_buffer(output, buffers)) {
      fail(ErrorCode::fail, "internal error: the output {}{} stands for a buffer of {} bytes", output.type,
           output.shape, buffers[output.ref.buffer].bytes);
    }
  }
}

}  // namespace lissom
