#pragma once

#include <span>

#include "runtime/bind/segment.h"

namespace lissom {

/// The last part of every bind and rebind. Throws unless each operand lies inside its buffer, and each buffer
/// inside the memory that a run gives it: its place in the arena, or the tensor of its output.
void check_memory(const Segment& segment, std::span<const Operand> operands);

}  // namespace lissom
