#include "ops/core/weight_packer.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "base/mutex.h"
#include "base/text.h"

namespace lissom {
namespace {

using Forms = std::unordered_map<std::string, std::weak_ptr<const void>>;

/// The packed forms of constants in files, while any session uses them.
class SharedStore {
 public:
  static SharedStore& instance() {
    static auto* store = new SharedStore;
    return *store;
  }

  std::shared_ptr<const void> find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = forms_.find(key);
    return found == forms_.end() ? nullptr : found->second.lock();
  }

  /// Returns the form that another thread has added meanwhile, if there is one.
  std::shared_ptr<const void> add(const std::string& key, std::shared_ptr<const void> form) {
    const std::lock_guard lock(mutex_);
    if (forms_.size() >= next_sweep_) {
      std::erase_if(forms_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * forms_.size() + 64;
    }
    std::weak_ptr<const void>& entry = forms_[key];
    if (std::shared_ptr<const void> earlier = entry.lock()) return earlier;
    entry = form;
    return form;
  }

 private:
  Mutex mutex_;
  Forms forms_;
  size_t next_sweep_ = 0;
};

}  // namespace

std::shared_ptr<const void> WeightPacker::pack(const Constant& source, std::string_view layout, size_t bytes,
                                               FunctionRef<void(void*)> fill) {
  const Tensor& tensor = source.tensor;
  const std::span<const std::byte> elements(static_cast<const std::byte*>(tensor.data()), tensor.byte_size());
  const auto make = [&] {
    std::shared_ptr<void> form = carve(bytes);
    fill(form.get());
    return form;
  };
  const std::string recipe = format_text("{}{} {} {}", tensor.type(), tensor.shape(), bytes, layout);

  if (!source.file) {
    std::weak_ptr<const void>& entry =
        private_forms_[format_text("{} {}", reinterpret_cast<uintptr_t>(&source), recipe)];
    std::shared_ptr<const void> form = entry.lock();
    if (!form) entry = form = make();
    return form;
  }
  const std::string key =
      format_text("{}+{} {}", source.file->identity(), elements.data() - source.file->bytes().data(), recipe);
  std::shared_ptr<const void> form = SharedStore::instance().find(key);
  if (!form) form = SharedStore::instance().add(key, make());
  source.file->release(elements);
  return form;
}

std::shared_ptr<void> WeightPacker::carve(size_t bytes) {
  bytes = round_up(static_cast<int64_t>(bytes), memory_alignment);
  if (!slab_ || bytes > slab_size_ - slab_used_) {
    constexpr size_t smallest = size_t{256} << 10, largest = size_t{256} << 20;
    slab_size_ = std::max(bytes, std::clamp(expected_bytes_ + expected_bytes_ / 32, smallest, largest));
    slab_ = allocate_pages(slab_size_);
    slab_used_ = 0;
  }
  void* start = static_cast<std::byte*>(slab_.get()) + slab_used_;
  slab_used_ += bytes;
  expected_bytes_ -= std::min(bytes, expected_bytes_);
  return {slab_, start};
}

}  // namespace lissom
