// Measuring levels in vectors. For *.isa.cpp files.
#pragma once

#include "kernels/simd/simd.h"
#include "kernels/winograd/level.h"

namespace lissom::LISSOM_ISA {

LISSOM_INLINE Ints levels_of(Floats x) { return bits_of(x) & INT32_MAX; }
LISSOM_INLINE Ints higher(Ints a, Ints b) { return a > b ? a : b; }
LISSOM_INLINE Ints amplified(Ints levels, Floats gains) { return bits_of(from_bits(levels) * gains); }

/// The highest level in each of four vectors, in the first four lanes.
LISSOM_INLINE Ints highest_of_each(Ints a, Ints b, Ints c, Ints d) {
  Floats rows[] = {from_bits(a), from_bits(b), from_bits(c), from_bits(d)};
  transpose_quads(rows[0], rows[1], rows[2], rows[3]);
  Ints highest =
      higher(higher(bits_of(rows[0]), bits_of(rows[1])), higher(bits_of(rows[2]), bits_of(rows[3])));
  if constexpr (lanes > 8) highest = higher(highest, bits_of(swap_lanes<8 % lanes>(from_bits(highest))));
  if constexpr (lanes > 4) highest = higher(highest, bits_of(swap_lanes<4 % lanes>(from_bits(highest))));
  return highest;
}

LISSOM_INLINE Level highest_of(Ints levels) {
  const auto combine = [](Floats a, Floats b) { return from_bits(higher(bits_of(a), bits_of(b))); };
  return __builtin_bit_cast(Level, reduce_lanes(from_bits(levels), combine));
}

}  // namespace lissom::LISSOM_ISA
