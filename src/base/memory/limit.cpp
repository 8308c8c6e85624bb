#include "base/memory/limit.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>

#include "base/check.h"

namespace lissom {

std::shared_ptr<MemoryLimit> MemoryLimit::of(size_t bytes) {
  const char* setting = std::getenv("LISSOM_MEMORY_LIMIT");
  const size_t outer = parse_byte_count(setting ? setting : "", "LISSOM_MEMORY_LIMIT");
  const size_t limit = bytes && outer ? std::min(bytes, outer) : std::max(bytes, outer);
  return limit ? std::make_shared<MemoryLimit>(limit) : nullptr;
}

std::shared_ptr<void> MemoryLimit::charge(size_t bytes) {
  size_t used = used_.load();
  do {
    if (bytes > limit_ - used) {
      fail(ErrorCode::runtime_exception,
           "the session's memory limit is {} bytes, of which it holds {}, and it needs {} more", limit_, used,
           bytes);
    }
  } while (!used_.compare_exchange_weak(used, used + bytes));
  return {this, [owner = shared_from_this(), bytes](void*) { owner->used_ -= bytes; }};
}

void MemoryLimit::check_fits(size_t bytes) {
  if (bytes > limit_) charge(bytes);
}

size_t parse_byte_count(std::string_view text, std::string_view source) {
  if (text.empty()) return 0;
  const size_t unit = std::string_view("KMGkmg").find(text.back());
  const size_t shift = unit == text.npos ? 0 : 10 * (unit % 3 + 1);
  const char* end = text.data() + text.size() - (shift > 0);
  size_t count = 0;
  const auto [stop, problem] = std::from_chars(text.data(), end, count);
  check(problem == std::errc() && stop == end && count <= size_t{PTRDIFF_MAX} >> shift,
        "{} must be a number of bytes, such as 1048576, 512M or 2G, not '{}'", source, text);
  return count << shift;
}

}  // namespace lissom
