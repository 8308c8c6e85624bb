#include "weights/weight_packer.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/memory/allocation.h"
#include "base/memory/shared_blocks.h"
#include "base/text.h"

namespace lissom {

std::shared_ptr<const void> WeightPacker::pack(const Constant& source, std::string_view layout, size_t bytes,
                                               FunctionRef<void(void*)> fill) {
  const Tensor& tensor = source.tensor;
  const std::string key = format_text(
      "{} {}{} {} {}",
      source.origin.empty() ? format_text("{}", reinterpret_cast<uintptr_t>(&source)) : source.origin,
      tensor.type(), tensor.shape(), bytes, layout);
  std::weak_ptr<const void>& entry = forms_[key];
  std::shared_ptr<const void> form = entry.lock();
  if (form) return form;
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
  entry = form = source.origin.empty() ? make() : share_block(key, is_current, make);
  source.release_pages();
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
