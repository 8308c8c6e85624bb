#include "runtime/schedule/memory_check.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/check.h"
#include "base/sanitizer.h"
#include "runtime/schedule/memory_plan.h"

namespace lissom {

void check_arena(std::span<const Buffer> buffers, int64_t arena_bytes) {
  for (const Buffer& buffer : buffers) {
    if (in_arena(buffer) && (buffer.offset < 0 || buffer.bytes > buffer.reserved ||
                             buffer.reserved > arena_bytes - buffer.offset)) {
      fail(ErrorCode::fail, "internal error: a buffer of {} bytes has {} at {}, in an arena of {}",
           buffer.bytes, buffer.reserved, buffer.offset, arena_bytes);
    }
  }
  static const bool thorough = address_sanitizer || std::getenv("LISSOM_CHECK_OVERLAPS");
  if (thorough) check_overlaps(buffers);
}

/// The buffers come in the order of their first steps, so one that has ended can be forgotten.
void check_overlaps(std::span<const Buffer> buffers) {
  std::map<int64_t, int64_t> latest;  // buffers by their ends; no two overlap
  for (int64_t i = 0; i < std::ssize(buffers); ++i) {
    const Buffer& buffer = buffers[i];
    if (!in_arena(buffer) || buffer.bytes == 0) continue;
    const int64_t end = buffer.offset + buffer.bytes;
    auto next = latest.upper_bound(buffer.offset);
    for (; next != latest.end() && buffers[next->second].offset < end; next = latest.erase(next)) {
      const Buffer& earlier = buffers[next->second];
      const bool replaced = buffer.may_replace == next->second && earlier.offset == buffer.offset &&
                            earlier.last_step == buffer.first_step;
      if (earlier.last_step >= buffer.first_step && !replaced) {
        fail(ErrorCode::fail, "internal error: buffers {} and {} overlap in step {}", next->second, i,
             buffer.first_step);
      }
    }
    latest[end] = i;
  }
}

}  // namespace lissom
