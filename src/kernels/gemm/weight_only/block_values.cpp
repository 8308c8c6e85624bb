#include "kernels/gemm/weight_only/block_values.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "base/types/convert.h"

namespace lissom {

ElementType BlockValues::narrowest_type() const {
  using enum ElementType;
  const int64_t width = std::min<int64_t>(packer.tile.columns, columns);
  std::vector<float> memory(3 * width * blocks);
  float *const values = memory.data(), *const narrow = values + width * blocks,
               *const widened = narrow + width * blocks;
  for (const ElementType type : {bf16, f16}) {
    int64_t first = 0;
    for (; first < columns && blocks > 0; first += width) {
      const int64_t count = std::min(width, columns - first);
      read(values, first, count);
      convert(narrow, type, values, f32, count * blocks);
      convert(widened, f32, narrow, type, count * blocks);
      if (std::memcmp(values, widened, count * blocks * sizeof(float)) != 0) break;
    }
    if (first >= columns) return type;
  }
  return f32;
}

int64_t BlockValues::packed_bytes(const MicroKernel& packer, int64_t columns, int64_t blocks,
                                  ElementType type) {
  return checked_multiply(round_up(columns, packer.tile.columns) * static_cast<int64_t>(size_of(type)),
                          blocks);
}

void BlockValues::pack(void* packed, ElementType type) const {
  const int64_t width = packer.tile.columns, size = width * blocks;
  std::vector<float> memory(2 * size);
  float *const values = memory.data(), *const panel = values + size;
  for (int64_t first = 0; first < columns && blocks > 0; first += width) {
    const int64_t count = std::min(width, columns - first);
    read(values, first, count);
    std::fill(values + count * blocks, values + size, 0.0f);
    for (int64_t j = 0; j < width; ++j) {
      for (int64_t i = 0; i < blocks; ++i) panel[i * width + j] = values[j * blocks + i];
    }
    convert(static_cast<std::byte*>(packed) + first * blocks * size_of(type), type, panel, ElementType::f32,
            size);
  }
}

}  // namespace lissom
