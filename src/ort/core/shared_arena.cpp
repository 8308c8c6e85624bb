#include "ort/core/shared_arena.h"

#include <algorithm>
#include <cstdint>
#include <list>
#include <mutex>
#include <utility>

#include "base/check.h"
#include "base/memory/allocation.h"
#include "base/threads/mutex.h"

void OrtArenaCfg::set(std::string_view key, size_t value) {
  constexpr const char* known =
      "max_mem arena_extend_strategy initial_chunk_size_bytes max_dead_bytes_per_chunk "
      "initial_growth_chunk_size_bytes max_power_of_two_extend_bytes use_cuda_mempool "
      "cuda_mempool_release_threshold cuda_mempool_bytes_to_keep_on_shrink";
  lissom::check(lissom::has_word(known, key), "an arena has no setting '{}': it has {}", key, known);
  if (key == "max_mem") limit = value;
}

namespace lissom::ort {
namespace {

class SharedArena final : public Allocator, public std::enable_shared_from_this<SharedArena> {
 public:
  explicit SharedArena(size_t limit) : limit_(limit ? limit : SIZE_MAX) {}

  std::shared_ptr<void> allocate(size_t bytes) override { return lend(bytes, false); }
  std::shared_ptr<void> allocate_scratch(size_t bytes) override { return lend(bytes, true); }
  bool holds_weights() const override { return false; }

  void trim() override {
    const std::lock_guard lock(mutex_);
    while (!idle_.empty()) free_first(idle_);
  }

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes;
  };
  /// A block moves between lists with its node, so giving it back cannot fail.
  using Blocks = std::list<Block>;

  std::shared_ptr<void> lend(size_t bytes, bool is_scratch) {
    Blocks lent = take(bytes, is_scratch);
    void* const start = lent.front().memory.get();
    return {start, [arena = shared_from_this(), lent = std::move(lent), is_scratch](void*) mutable {
              const std::lock_guard lock(arena->mutex_);
              if (!is_scratch) return arena->free_first(lent);
              const auto larger =
                  std::ranges::lower_bound(arena->idle_, lent.front().bytes, {}, &Block::bytes);
              arena->idle_.splice(larger, lent);
            }};
  }

  Blocks take(size_t bytes, bool is_scratch) {
    const std::lock_guard lock(mutex_);
    Blocks taken;
    if (is_scratch && !idle_.empty()) {
      const auto fitting = std::ranges::lower_bound(idle_, bytes, {}, &Block::bytes);
      if (fitting != idle_.end()) {
        taken.splice(taken.end(), idle_, fitting);
        return taken;
      }
      free_first(idle_);  // the new block takes its place
    }
    while (bytes > limit_ - held_ && !idle_.empty()) free_first(idle_);
    if (bytes > limit_ - held_) {
      fail(ErrorCode::fail,
           "the shared arena's max_mem is {} bytes, of which {} are in use, and {} more are needed", limit_,
           held_, bytes);
    }
    taken.push_back({is_scratch ? lissom::allocate_scratch(bytes) : lissom::allocate(bytes), bytes});
    held_ += bytes;
    return taken;
  }

  void free_first(Blocks& blocks) {
    held_ -= blocks.front().bytes;
    blocks.pop_front();
  }

  const size_t limit_;
  Mutex mutex_;
  size_t held_ = 0;  // lent or idle
  Blocks idle_;      // scratch, from the smallest
};

}  // namespace

std::shared_ptr<Allocator> make_shared_arena(const OrtArenaCfg& settings) {
  return std::make_shared<SharedArena>(settings.limit);
}

}  // namespace lissom::ort
