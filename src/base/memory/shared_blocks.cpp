#include "base/memory/shared_blocks.h"

#include <unordered_map>

#include "base/memory/source.h"
#include "base/threads/mutex.h"

namespace lissom {
namespace {

using Block = std::shared_ptr<const void>;

class Store {
 public:
  static Store& instance() {
    static auto* store = new Store;
    return *store;
  }

  /// Puts `block` under the key, unless something other than `stale` is there. Returns what is there then.
  Block replace(const std::string& key, const Block& stale, Block block) {
    const std::lock_guard lock(mutex_);
    if (blocks_.size() >= next_pass_) {
      std::erase_if(blocks_, [](const auto& entry) { return entry.second.expired(); });
      next_pass_ = 2 * blocks_.size() + 64;
    }
    std::weak_ptr<const void>& entry = blocks_[key];
    if (Block present = entry.lock(); present && present != stale) return present;
    entry = block;
    return block;
  }

 private:
  Mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const void>> blocks_;
  size_t next_pass_ = 0;
};

}  // namespace

Block share_block(const std::string& key, FunctionRef<bool(const void*)> is_current,
                  FunctionRef<std::shared_ptr<void>()> make) {
  if (MemorySource::current_allocator()) return make();
  Block known = Store::instance().replace(key, nullptr, nullptr);
  if (known && is_current(known.get())) return known;
  const Block made = make();
  const Block first = Store::instance().replace(key, known, made);  // another thread may have been quicker
  return first == made || is_current(first.get()) ? first : made;
}

}  // namespace lissom
