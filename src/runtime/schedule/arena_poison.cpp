#include "runtime/schedule/arena_poison.h"

#if defined(LISSOM_ADDRESS_SANITIZER)

#include <sanitizer/asan_interface.h>

#include <cstring>

#include "runtime/schedule/memory_plan.h"

namespace lissom {

ArenaPoison::ArenaPoison(std::span<const Buffer> buffers, std::byte* arena, int64_t bytes)
    : waiting_(buffers), arena_(arena), bytes_(bytes) {
  ASAN_POISON_MEMORY_REGION(arena_, static_cast<size_t>(bytes_));
}

ArenaPoison::~ArenaPoison() { ASAN_UNPOISON_MEMORY_REGION(arena_, static_cast<size_t>(bytes_)); }

void ArenaPoison::begin_step() {
  for (; !live_.empty() && live_.begin()->first < step_; live_.erase(live_.begin())) {
    const Buffer& ended = *live_.begin()->second;
    const Buffer* owner = owners_[ended.offset];
    const int64_t kept = owner == &ended ? 0 : owner->bytes;
    if (kept >= ended.bytes) continue;
    std::byte* const start = arena_ + ended.offset + kept;
    std::memset(start, 0xff, static_cast<size_t>(ended.bytes - kept));  // NaN, or -1
    ASAN_POISON_MEMORY_REGION(start, static_cast<size_t>(ended.bytes - kept));
  }
  for (; !waiting_.empty(); waiting_ = waiting_.subspan(1)) {
    const Buffer& buffer = waiting_[0];
    if (!in_arena(buffer)) continue;
    if (buffer.first_step > step_) break;
    ASAN_UNPOISON_MEMORY_REGION(arena_ + buffer.offset, static_cast<size_t>(buffer.bytes));
    live_.emplace(buffer.last_step, &buffer);
    owners_[buffer.offset] = &buffer;
  }
  ++step_;
}

}  // namespace lissom

#endif
