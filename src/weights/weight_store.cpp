#include "weights/weight_store.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <mutex>

#include "base/arithmetic.h"
#include "base/check.h"
#include "base/memory/allocation.h"
#include "base/memory/shared_blocks.h"
#include "base/text.h"

namespace lissom {

std::shared_ptr<const void> WeightStore::pack(const std::shared_ptr<const Constant>& source,
                                              std::string_view format, uint64_t size,
                                              FunctionRef<void(void*)> fill) {
  check(size <= PTRDIFF_MAX / 2, "a packed weight of {} bytes is more than can be addressed", size);
  const auto bytes = static_cast<size_t>(size);
  const std::string recipe =
      format_text(" {}{} {} {}", source->tensor.type(), source->tensor.shape(), bytes, format);
  Entry& entry = entry_for(format_text("{}{}", reinterpret_cast<uintptr_t>(source.get()), recipe));
  const std::lock_guard lock(entry.mutex);
  if (entry.packed) return entry.packed;
  const auto make = [&] {
    std::shared_ptr<void> made = carve(bytes);
    fill(made.get());
    return made;
  };
  const auto is_current = [&](const void* shared) {
    const std::shared_ptr<void> own = allocate_pages(bytes);
    fill(own.get());
    return std::memcmp(own.get(), shared, bytes) == 0;
  };
  entry.packed = source->origin.empty() ? make() : share_block(source->origin + recipe, is_current, make);
  entry.source = source;
  count_packed(bytes);
  source->release_pages();
  return entry.packed;
}

WeightStore::Entry& WeightStore::entry_for(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return entries_[key];
}

std::shared_ptr<void> WeightStore::carve(size_t bytes) {
  const std::lock_guard lock(mutex_);
  bytes = round_up(static_cast<int64_t>(bytes), memory_alignment);
  if (!slab_ || bytes > slab_size_ - slab_used_) {
    constexpr size_t smallest = size_t{256} << 10, largest = size_t{256} << 20;
    const size_t size =
        std::max(bytes, std::clamp(expected_bytes_ + expected_bytes_ / 32, smallest, largest));
    slab_ = allocate_pages(size);
    slab_size_ = size;
    slab_used_ = 0;
  }
  void* start = static_cast<std::byte*>(slab_.get()) + slab_used_;
  slab_used_ += bytes;
  return {slab_, start};
}

void WeightStore::count_packed(size_t bytes) {
  const std::lock_guard lock(mutex_);
  expected_bytes_ -= std::min(bytes, expected_bytes_);
}

}  // namespace lissom
