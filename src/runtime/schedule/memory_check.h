// Checks that turn a fault of binding into an error, before a step can touch memory that is not its own.
#pragma once

#include <cstdint>
#include <span>

#include "ops/core/routine/buffer.h"

namespace lissom {

/// Throws unless each planned buffer lies inside the arena. Under AddressSanitizer, or if the variable
/// LISSOM_CHECK_OVERLAPS is set, it goes on to check_overlaps().
void check_arena(std::span<const Buffer> buffers, int64_t arena_bytes);

/// Throws if two buffers of the arena share a byte during one step, unless that step replaces one by the
/// other.
void check_overlaps(std::span<const Buffer> buffers);

}  // namespace lissom
