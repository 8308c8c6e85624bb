// The inner loops of gathers and scatters. Items move by their size, and may be unaligned.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lissom {

/// Item i of a dense list pairs with the item at `indices[i] * index_stride + i * position_stride` bytes
/// into an array. A negative index counts from `extent`.
struct Lookup {
  int64_t item_bytes;
  int64_t extent;
  int64_t index_stride;
  int64_t position_stride = 0;
};

// Both stop at the first index that is out of range, and return the number of items moved.
int64_t gather_items(std::byte* list, const std::byte* array, const int64_t* indices, int64_t count,
                     const Lookup& lookup);
int64_t scatter_items(std::byte* array, const std::byte* list, const int64_t* indices, int64_t count,
                      const Lookup& lookup);

}  // namespace lissom
