#include "runtime/schedule/memory_plan.h"

#include <algorithm>
#include <map>
#include <queue>

#include "base/arithmetic.h"
#include "base/memory/allocation.h"
#include "base/sanitizer.h"

namespace lissom {
namespace {

/// The gaps in an arena that grows at its end.
class FreeSpace {
 public:
  int64_t size() const { return size_; }

  /// The smallest gap that fits, which keeps the large ones whole; or else the end of the arena.
  int64_t take(int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      const bool ends_in_gap = !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
      const int64_t offset = ends_in_gap ? gaps_.rbegin()->first : size_;
      gaps_.erase(offset);
      size_ = checked_add(offset, bytes);
      return offset;
    }
    const auto [offset, size] = *best;
    gaps_.erase(best);
    if (size > bytes) gaps_[offset + bytes] = size - bytes;
    return offset;
  }

  /// Takes a range that lies at or beyond the end.
  void take_at(int64_t offset, int64_t bytes) {
    if (offset > size_) gaps_[size_] = offset - size_;
    size_ = offset + bytes;
  }

  void give_back(int64_t offset, int64_t bytes) {
    auto after = gaps_.lower_bound(offset);
    if (after != gaps_.end() && after->first == offset + bytes) {
      bytes += after->second;
      after = gaps_.erase(after);
    }
    if (after != gaps_.begin() && std::prev(after)->first + std::prev(after)->second == offset) {
      std::prev(after)->second += bytes;
    } else {
      gaps_[offset] = bytes;
    }
  }

 private:
  std::map<int64_t, int64_t> gaps_;  // sizes by offset
  int64_t size_ = 0;
};

/// Under AddressSanitizer a gap follows each buffer, which ArenaPoison keeps poisoned.
int64_t span_of(const Buffer& buffer) {
  return checked_add(buffer.reserved, address_sanitizer ? int64_t{memory_alignment} : 0);
}

}  // namespace

int64_t plan_arena(std::span<Buffer> buffers) {
  FreeSpace space;
  using Ending = std::pair<int64_t, int64_t>;  // a last step and a buffer
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> endings;
  std::vector<bool> replaced(buffers.size());

  std::map<int64_t, int64_t> placed;  // buffers by offset
  for (int64_t i = 0; i < std::ssize(buffers); ++i) {
    if (in_arena(buffers[i]) && buffers[i].offset >= 0) placed[buffers[i].offset] = i;
  }
  for (const auto& [offset, i] : placed) {
    space.take_at(offset, span_of(buffers[i]));
    endings.emplace(buffers[i].last_step, i);
  }

  for (int64_t i = 0; i < std::ssize(buffers); ++i) {
    Buffer& buffer = buffers[i];
    if (!in_arena(buffer) || buffer.offset >= 0) continue;
    buffer.reserved = round_up(std::max({buffer.bytes, buffer.reserved, int64_t{1}}), memory_alignment);
    for (; !endings.empty() && endings.top().first < buffer.first_step; endings.pop()) {
      const int64_t ended = endings.top().second;
      if (!replaced[ended]) space.give_back(buffers[ended].offset, span_of(buffers[ended]));
    }
    const Buffer& donor = buffers[buffer.may_replace];
    if (in_arena(donor) && donor.offset >= 0 && donor.last_step == buffer.first_step &&
        donor.reserved == buffer.reserved && !replaced[buffer.may_replace]) {
      replaced[buffer.may_replace] = true;
      buffer.offset = donor.offset;
    } else {
      buffer.offset = space.take(span_of(buffer));
    }
    endings.emplace(buffer.last_step, i);
  }
  return space.size();
}

}  // namespace lissom
