#include "ops/core/steps/memory_check.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/sanitizer.h"
#include "ops/core/steps/memory_plan.h"

namespace lissom {

ByteRange bytes_reached(const Operand& view) {
  if (view.kind != ValueKind::tensor) return {};
  int64_t lowest = 0, highest = 0;
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 0) return {};
    (view.strides[axis] < 0 ? lowest : highest) += (view.shape[axis] - 1) * view.strides[axis];
  }
  const auto size = static_cast<int64_t>(size_of(view.type));
  return {view.ref.offset + lowest * size, view.ref.offset + (highest + 1) * size};
}

void check_view(const Operand& view, std::span<const Buffer> buffers) {
  const ByteRange reach = bytes_reached(view);
  const Buffer& buffer = buffers[view.ref.buffer];
  const int64_t bytes = buffer.storage == Storage::constant ? bytes_of(buffer.value) : buffer.bytes;
  if (reach.begin < 0 || reach.end > bytes) {
    fail(ErrorCode::fail, "internal error: a view of {}{} reaches bytes {} to {} of a buffer of {}",
         view.type, view.shape, reach.begin, reach.end, bytes);
  }
}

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
