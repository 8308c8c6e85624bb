#include "runtime/bind/segment_entry.h"

#include "runtime/bind/segment.h"

namespace lissom {

SegmentEntry entry_with(std::span<const Value> inputs) {
  SegmentEntry entry{std::vector<Operand>(inputs.size() + 1), std::vector<Buffer>(inputs.size() + 1)};
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    entry.operands[i + 1] = whole_operand(inputs[i], {.buffer = i + 1});
    entry.buffers[i + 1] = {.storage = Storage::input, .index = i, .bytes = bytes_of(inputs[i])};
  }
  return entry;
}

SegmentEntry entry_after(const Segment& parent, std::span<const Value> data_inputs,
                         std::span<const Value> dynamic_values) {
  SegmentEntry entry = parent.suspension->entry;
  for (Operand& operand : entry.operands) {
    if (!operand.pending) continue;
    Buffer& buffer = entry.buffers[operand.ref.buffer];
    operand = whole_operand(dynamic_values[buffer.index], operand.ref);
    buffer.bytes = bytes_of(dynamic_values[buffer.index]);
  }
  for (const Value& value : data_inputs) {
    entry.operands.push_back(whole_operand(value, {.buffer = static_cast<uint32_t>(entry.buffers.size())}));
    entry.buffers.push_back({.value = value.clone()});
  }
  return entry;
}

Buffer handed_over(Buffer buffer) {
  buffer.first_step = buffer.last_step = buffer.may_replace = 0;
  return buffer;
}

}  // namespace lissom
