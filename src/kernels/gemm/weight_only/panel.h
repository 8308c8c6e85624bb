// Reading a panel of blockwise weights, and writing its results. Only `.isa.cpp` files include this.
#pragma once

#include "kernels/gemm/weight_only/microkernel.h"
#include "kernels/simd/byte_dots.h"
#include "kernels/simd/narrow_floats.h"

namespace lissom::LISSOM_ISA::blockwise {

inline constexpr int cache_line = 64;

LISSOM_INLINE const uint32_t* row_of_words(const WeightOnlyPanel& panel, uint64_t index) {
  return panel.quantized + static_cast<int64_t>(index % weight_streams) * panel.stream_words +
         index / weight_streams * panel_width;
}

LISSOM_INLINE void prefetch_row(const void* row) {
  constexpr int distance = 4096 / weight_streams;
  LISSOM_UNROLL
  for (int i = 0; i < 4 * panel_width; i += cache_line)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(row) + distance + i));
}

/// The scales or the zero points of one block of a panel.
struct BlockRow {
  LISSOM_INLINE_UNLESS_FALLBACK BlockRow(const std::byte* values, ElementType type, int64_t block) {
    const std::byte* const narrow = values + 2 * block * panel_width;
    if (type == ElementType::bf16) {
      for_tile<1>([&](int, int v) { vectors[v] = load_bf16(narrow + 2 * v * lanes); });
    } else if (type == ElementType::f16) {
      for_tile<1>([&](int, int v) { vectors[v] = load_f16(narrow + 2 * v * lanes); });
    } else {
      for_tile<1>([&](int, int v) { vectors[v] = load(values + 4 * (block * panel_width + v * lanes)); });
    }
  }

  LISSOM_INLINE void write(float* target) const {
    for_tile<1>([&](int, int v) { store(target + v * lanes, vectors[v]); });
  }

  Floats vectors[panel_vectors];
};

/// The same, written out in f32.
[[gnu::noinline]] inline void widen_block(float* target, const std::byte* values, ElementType type,
                                          int64_t block) {
  BlockRow(values, type, block).write(target);
}

LISSOM_INLINE void write(const WeightOnlyPanelGemm& gemm, const float* sums, int64_t first_row,
                         int64_t rows) {
  const int64_t columns = lesser<int64_t>(gemm.columns, panel_width), stride = gemm.out_stride;
  for (int64_t j = 0; j < columns; j += lanes) {
    const Floats bias = gemm.bias ? load_up_to(gemm.bias + j, columns - j) : Floats{};
    float* out = gemm.out + first_row * stride + j;
    for (int64_t r = 0; r < rows; ++r)
      store_up_to(out + r * stride, load(sums + r * panel_width + j) + bias, columns - j);
  }
}

constexpr TileShape tile_of(int rows) { return {rows, panel_width, lanes}; }

}  // namespace lissom::LISSOM_ISA::blockwise
