// What a segment starts from.
#pragma once

#include <span>
#include <vector>

#include "ops/core/routine/buffer.h"

namespace lissom {

struct Segment;

/// Operands and the buffers that they lie in. Number 0 of each stands for an omitted input.
struct SegmentEntry {
  std::vector<Operand> operands;
  std::vector<Buffer> buffers;
};

/// For the first segment: the graph's inputs.
SegmentEntry entry_with(std::span<const Value> inputs);

/// For a later one: what its parent hands over, and then the data-dependent inputs as constants.
SegmentEntry entry_after(const Segment& parent, std::span<const Value> data_inputs,
                         std::span<const Value> dynamic_values);

/// A buffer as the next segment receives it.
Buffer handed_over(Buffer buffer);

}  // namespace lissom
