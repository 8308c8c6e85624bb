#include "base/memory/limit.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "base/check.h"

namespace lissom {
namespace {

thread_local const std::shared_ptr<MemoryLimit>* current_limit = nullptr;

}  // namespace

std::shared_ptr<MemoryLimit> MemoryLimit::of(size_t bytes) {
  const char* setting = std::getenv("LISSOM_MEMORY_LIMIT");
  const size_t outer = parse_byte_count(setting ? setting : "", "LISSOM_MEMORY_LIMIT");
  const size_t limit = bytes && outer ? std::min(bytes, outer) : std::max(bytes, outer);
  return limit ? std::make_shared<MemoryLimit>(limit) : nullptr;
}

MemoryLimit::Scope::Scope(const std::shared_ptr<MemoryLimit>& limit)
    : outer_(std::exchange(current_limit, limit ? &limit : nullptr)) {}

MemoryLimit::Scope::~Scope() { current_limit = outer_; }

std::shared_ptr<void> MemoryLimit::charge(size_t bytes) {
  if (!current_limit) return nullptr;
  MemoryLimit& limit = **current_limit;
  size_t used = limit.used_.load();
  do {
    if (bytes > limit.limit_ - used) {
      fail(ErrorCode::runtime_exception,
           "the session's memory limit is {} bytes, of which it holds {}, and it needs {} more", limit.limit_,
           used, bytes);
    }
  } while (!limit.used_.compare_exchange_weak(used, used + bytes));
  return {&limit, [owner = *current_limit, bytes](void*) { owner->used_ -= bytes; }};
}

void MemoryLimit::check_fits(size_t bytes) {
  if (current_limit && bytes > (*current_limit)->limit_) charge(bytes);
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
