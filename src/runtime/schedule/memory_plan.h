#pragma once

#include <cstdint>
#include <span>

#include "ops/core/routine/buffer.h"

namespace lissom {

inline bool in_arena(const Buffer& buffer) { return buffer.storage == Storage::arena && buffer.used; }

/// Gives an offset to each arena buffer that is used and has none, so that buffers share memory only if no
/// step sees both, or if one may replace the other. Returns the arena's size.
/// The buffers must be in the order of their first steps, with those that have an offset first.
int64_t plan_arena(std::span<Buffer> buffers);

}  // namespace lissom
