// Checks that turn a fault of binding into an error, before a step can touch memory that is not its own.
#pragma once

#include <cstdint>
#include <span>

#include "ops/core/steps/step_list.h"

namespace lissom {

struct ByteRange {
  int64_t begin = 0, end = 0;
};

/// From the lowest element of a tensor to the end of its highest, within its buffer. Empty if it has none.
ByteRange bytes_reached(const Operand& view);

/// Throws unless all elements of the view lie inside its buffer.
void check_view(const Operand& view, std::span<const Buffer> buffers);

/// Throws unless each planned buffer lies inside the arena. Under AddressSanitizer, or if the variable
/// LISSOM_CHECK_OVERLAPS is set, it goes on to check_overlaps().
void check_arena(std::span<const Buffer> buffers, int64_t arena_bytes);

/// Throws if two buffers of the arena share a byte during one step, unless that step replaces one by the
/// other.
void check_overlaps(std::span<const Buffer> buffers);

}  // namespace lissom
