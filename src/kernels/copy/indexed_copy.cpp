#include "kernels/copy/indexed_copy.h"

#include <cstring>

namespace lissom {
namespace {

/// `fixed_size` is 0 for items of any size.
template <bool gathers, size_t fixed_size>
int64_t move_sized(std::byte* target, const std::byte* source, const int64_t* indices, int64_t count,
                   const Lookup& rule) {
  const Lookup lookup = rule;
  const size_t size = fixed_size ? fixed_size : static_cast<size_t>(lookup.item_bytes);
  for (int64_t i = 0; i < count; ++i) {
    int64_t index = indices[i];
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(lookup.extent)) [[unlikely]] {
      if (index >= 0 || index < -lookup.extent) return i;
      index += lookup.extent;
    }
    const int64_t in_array = index * lookup.index_stride + i * lookup.position_stride;
    const int64_t in_list = i * static_cast<int64_t>(size);
    std::memcpy(target + (gathers ? in_list : in_array), source + (gathers ? in_array : in_list), size);
  }
  return count;
}

template <bool gathers>
int64_t move_items(std::byte* target, const std::byte* source, const int64_t* indices, int64_t count,
                   const Lookup& lookup) {
  switch (lookup.item_bytes) {
    case 1: return move_sized<gathers, 1>(target, source, indices, count, lookup);
    case 2: return move_sized<gathers, 2>(target, source, indices, count, lookup);
    case 4: return move_sized<gathers, 4>(target, source, indices, count, lookup);
    case 8: return move_sized<gathers, 8>(target, source, indices, count, lookup);
    default: return move_sized<gathers, 0>(target, source, indices, count, lookup);
  }
}

}  // namespace

int64_t gather_items(std::byte* list, const std::byte* array, const int64_t* indices, int64_t count,
                     const Lookup& lookup) {
  return move_items<true>(list, array, indices, count, lookup);
}

int64_t scatter_items(std::byte* array, const std::byte* list, const int64_t* indices, int64_t count,
                      const Lookup& lookup) {
  return move_items<false>(array, list, indices, count, lookup);
}

}  // namespace lissom
