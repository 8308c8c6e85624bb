// The products of RowKernels, for any storage type. Only `.isa.cpp` files include this.
//
// A decoder's cache comes from memory, which a core reads fastest as several streams. So each pass takes one
// row from each quarter of the rows, and meets them with two vectors at a time.
//
// `Type::load(row, scales, j, count)` gives up to `count` elements from number `j` on.
#pragma once

#include "kernels/attention/stored_rows.h"
#include "kernels/simd/byte_dots.h"

namespace lissom::LISSOM_ISA::row_streams {

inline constexpr int streams = LISSOM_FALLBACK ? 1 : 4;

/// Two of the RowOperands. The last one of an odd number is paired with itself.
struct Pair {
  const float* in[2];
  float* out[2];
};

/// Calls `visit(j, count)` for each vector of a row.
template <class Type, class Visit>
LISSOM_INLINE void for_columns(int64_t columns, Visit visit) {
  int64_t j = 0;
  for (; j + lanes <= columns; j += lanes) visit(j, lanes);
  if (Type::has_partial_vectors && j < columns) visit(j, columns - j);
}

// These take `count` rows, from number `first` on and `gap` apart.

template <class Type>
struct Dot {
  template <int count>
  static LISSOM_INLINE void run(const Pair& pair, const StoredRows& rows, int64_t first, int64_t gap) {
    Floats sums[count][2] = {};
    for_columns<Type>(rows.columns, [&](int64_t j, int64_t width) {
      const Floats in[] = {load_up_to(pair.in[0] + j, width), load_up_to(pair.in[1] + j, width)};
      for_tile<count, 1>([&](int r, int) {
        const Floats x = Type::load(rows.data + (first + r * gap) * rows.stride, rows.scales, j, width);
        for_tile<1, 2>([&](int, int v) { sums[r][v] = fma(x, in[v], sums[r][v]); });
      });
    });
    for_tile<2, 1>([&](int v, int) {
      if constexpr (count == 4) {
        transpose_quads(sums[0][v], sums[1][v], sums[2][v], sums[3][v]);
        Floats totals = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
        if constexpr (lanes > 8) totals += swap_lanes<lanes / 2>(totals);
        if constexpr (lanes > 4) totals += swap_lanes<lesser(lanes / 2, 4)>(totals);
        for_tile<4, 1>([&](int r, int) { pair.out[v][first + r * gap] = totals[r]; });
      } else {
        pair.out[v][first] = reduce_sum(sums[0][v]);
      }
    });
  }
};

template <class Type>
struct Accumulate {
  template <int count>
  static LISSOM_INLINE void run(const Pair& pair, const StoredRows& rows, int64_t first, int64_t gap) {
    Floats weights[count][2];
    for_tile<count, 2>([&](int r, int v) { weights[r][v] = splat(pair.in[v][first + r * gap]); });
    for_columns<Type>(rows.columns, [&](int64_t j, int64_t width) {
      Floats sums[] = {load_up_to(pair.out[0] + j, width), load_up_to(pair.out[1] + j, width)};
      for_tile<count, 1>([&](int r, int) {
        const Floats x = Type::load(rows.data + (first + r * gap) * rows.stride, rows.scales, j, width);
        for_tile<1, 2>([&](int, int v) { sums[v] = fma(x, weights[r][v], sums[v]); });
      });
      for_tile<1, 2>([&](int, int v) { store_up_to(pair.out[v] + j, sums[v], width); });
    });
  }
};

template <class Product>
[[gnu::flatten]] void multiply(const RowOperands& given, const StoredRows& original) {
  const RowOperands operands = given;
  const StoredRows rows = original;
  const int64_t gap = rows.rows / streams;
  for (int64_t i = 0; i < rows.rows - (streams - 1) * gap; ++i) {
    for (int64_t first = 0; first < operands.count; first += 2) {
      const int64_t second = lesser(first + 1, operands.count - 1);
      const Pair pair{
          {operands.in + first * operands.in_stride, operands.in + second * operands.in_stride},
          {operands.out + first * operands.out_stride, operands.out + second * operands.out_stride}};
      if (streams > 1 && i < gap) {
        Product::template run<streams>(pair, rows, i, gap);
      } else {
        Product::template run<1>(pair, rows, i + (streams - 1) * gap, 0);
      }
    }
  }
}

}  // namespace lissom::LISSOM_ISA::row_streams
