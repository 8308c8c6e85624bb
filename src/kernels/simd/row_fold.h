// Folding a row of floats into one. Only `.isa.cpp` files include this.
#pragma once

#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {

/// `x` in the first `count` lanes, and `filler` in the others.
LISSOM_INLINE Floats padded(Floats x, int64_t count, float filler) {
  return select(lane_indices() < static_cast<int32_t>(count), x, splat(filler));
}

/// Combines `term(x)` over a row, in an order that depends only on its length.
template <class Term, class Combine>
LISSOM_INLINE float fold_row(const float* row, int64_t count, float identity, Term term, Combine combine) {
  Floats total = splat(identity);
  int64_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    const Floats first = combine(term(load(row + i)), term(load(row + i + lanes)));
    const Floats second = combine(term(load(row + i + 2 * lanes)), term(load(row + i + 3 * lanes)));
    total = combine(total, combine(first, second));
  }
  for (; i + lanes <= count; i += lanes) total = combine(total, term(load(row + i)));
  if (i < count) total = combine(total, padded(term(load_partial(row + i, count - i)), count - i, identity));
  return reduce_lanes(total, combine);
}

inline constexpr auto as_is = [](Floats x) { return x; };
inline constexpr auto plus = [](Floats a, Floats b) { return a + b; };

/// How many rows a kernel with several passes takes through each pass together. They stay in the L1 cache,
/// and the latencies of their folds overlap.
inline constexpr int64_t max_group_rows = lanes;
LISSOM_INLINE int64_t group_rows(int64_t columns) {
  return lesser(max_group_rows, greater<int64_t>(3072 / columns, 1));
}

}  // namespace lissom::LISSOM_ISA
