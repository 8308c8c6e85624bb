#include "kernels/gemm/row_grid.h"

#include <algorithm>
#include <cstring>

namespace lissom {
namespace {

void fill_progression(Address* table, int64_t count, Address first, Address step) {
  using Pair = Address __attribute__((vector_size(2 * sizeof(Address))));
  Pair low = {first, first + step};
  Pair high = low + 2 * step;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4, low += 4 * step, high += 4 * step) {
    std::memcpy(table + i, &low, sizeof low);
    std::memcpy(table + i + 2, &high, sizeof high);
  }
  for (Address address = low[0]; i < count; ++i, address += step) table[i] = address;
}

Address in_bytes(int64_t floats) { return static_cast<Address>(floats) * sizeof(float); }

}  // namespace

GridRange::GridRange(const GridVector& extents, int64_t first, int64_t count)
    : extents_(extents), count_(count) {
  int axis = 3;
  for (; axis > 0 && first >= extents[axis]; --axis) {
    start_[axis] = first % extents[axis];
    first /= extents[axis];
  }
  start_[axis] = first;
}

void GridRange::locate(Address* table, const float* array, const GridVector& steps, std::span<const Tap> taps,
                       const float* padding) const {
  const Address step = in_bytes(steps[3]);
  GridVector at = start_;
  for (int64_t done = 0; done < count_;) {
    const int64_t length = std::min(count_ - done, extents_[3] - at[3]);
    const Address line = reinterpret_cast<Address>(array) + in_bytes(offset_at(at, steps));
    Address* entries = table + done;
    for (const Tap& tap : taps) {
      const bool crosses =
          at[1] >= tap.begin[1] && at[1] < tap.end[1] && at[2] >= tap.begin[2] && at[2] < tap.end[2];
      const int64_t begin = crosses ? std::clamp<int64_t>(tap.begin[3] - at[3], 0, length) : length;
      const int64_t end = std::clamp(tap.end[3] - at[3], begin, length);
      fill_progression(entries, length, line + in_bytes(tap.offset), step);
      for (int64_t i = 0; i < begin; ++i) entries[i] = reinterpret_cast<Address>(padding);
      for (int64_t i = end; i < length; ++i) entries[i] = reinterpret_cast<Address>(padding);
      entries += count_;
    }
    done += length;
    at[3] = 0;
    for (int axis = 2; ++at[axis] == extents_[axis] && axis > 0; --axis) at[axis] = 0;
  }
}

void GridRange::locate(Address* table, const float* array, const GridVector& steps) const {
  static constexpr Tap own_row;
  locate(table, array, steps, {&own_row, 1}, nullptr);
}

}  // namespace lissom
