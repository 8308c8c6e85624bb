#include "ort/host/prepacked_weights.h"

#include <cstring>
#include <mutex>

void OrtSharedPrePackedWeightCache::clear() {
  for (void* buffer : buffers) lissom::ort::AllocatorFree(lissom::ort::default_allocator(), buffer);
  buffers.clear();
  sizes.clear();
}

namespace lissom::ort {
namespace {

bool are_equal(const OrtSharedPrePackedWeightCache& a, const OrtSharedPrePackedWeightCache& b) {
  if (a.sizes != b.sizes) return false;
  for (size_t i = 0; i < a.sizes.size(); ++i) {
    if (a.sizes[i] > 0 && std::memcmp(a.buffers[i], b.buffers[i], a.sizes[i]) != 0) return false;
  }
  return true;
}

}  // namespace

PrepackedWeight shared_copy_of(PrepackedWeight weight) {
  static auto& mutex = *new std::mutex;
  static auto& known = *new std::vector<PrepackedWeight::weak_type>;
  const std::lock_guard lock(mutex);
  std::erase_if(known, [](const auto& each) { return each.expired(); });
  for (const auto& each : known) {
    if (PrepackedWeight other = each.lock(); other && are_equal(*other, *weight)) return other;
  }
  known.push_back(weight);
  return weight;
}

void SharedPrePackedWeightCache_StoreWeightData(OrtSharedPrePackedWeightCache* cache, void** buffers,
                                                size_t* sizes, size_t count) {
  check(count > 0, "a packed weight needs at least one buffer");
  for (size_t i = 0; i < count; ++i) check(buffers[i] || sizes[i] == 0, "buffers[{}] is null", i);
  std::vector<void*> new_buffers(buffers, buffers + count);
  std::vector<size_t> new_sizes(sizes, sizes + count);
  cache->clear();
  cache->buffers = std::move(new_buffers);
  cache->sizes = std::move(new_sizes);
}

}  // namespace lissom::ort
