#include "lissom/small_vector.h"

#include <algorithm>
#include <limits>
#include <new>

namespace lissom::detail {

void SmallStorage::splice(void* inline_elements, size_t element_size, size_t position, size_t removed,
                          const void* source, size_t added) {
  auto* elements = static_cast<std::byte*>(heap ? heap : inline_elements);
  constexpr size_t limit = std::numeric_limits<int32_t>::max();
  if (added > limit - size) throw std::bad_alloc();
  const size_t new_size = size - removed + added;
  const size_t tail_bytes = (size - position - removed) * element_size;
  const size_t offset = position * element_size;
  const size_t added_bytes = added * element_size;
  const std::byte* tail = elements + offset + removed * element_size;

  if (new_size <= capacity) {
    if (tail_bytes) std::memmove(elements + offset + added_bytes, tail, tail_bytes);
    if (source && added) std::memmove(elements + offset, source, added_bytes);
  } else {
    const size_t new_capacity = std::min(limit, std::max(new_size, size_t{capacity} * 2));
    auto* grown = static_cast<std::byte*>(::operator new(new_capacity * element_size));
    std::memcpy(grown, elements, offset);
    if (source) std::memcpy(grown + offset, source, added_bytes);
    std::memcpy(grown + offset + added_bytes, tail, tail_bytes);
    ::operator delete(heap);
    heap = grown;
    capacity = static_cast<uint32_t>(new_capacity);
  }
  size = static_cast<uint32_t>(new_size);
}

}  // namespace lissom::detail
