// Arm's products of small matrices of bytes, i8mm. Only `.isa.cpp` files include this.
//
// An *octet* is eight consecutive bytes of a row of A or of a column of B. One instruction multiplies the
// octets of two rows by those of two columns, and so adds to a *square* of four sums, row after row.
#pragma once

#include "kernels/simd/byte_dots.h"

#if LISSOM_NEON

// As assembly, for the reasons of byte_dots.h.
#if defined(__ARM_FEATURE_DOTPROD) && defined(__ARM_FEATURE_MATMUL_INT8)
#define LISSOM_SMMLA "smmla "
#else
// This holds for the rest of the unit, so it also allows what a compiler that lacks i8mm may have.
#define LISSOM_SMMLA ".arch armv8.6-a+fp16+sha3+sve2\n\tsmmla "
#endif

namespace lissom::LISSOM_ISA {

/// Odd rows and quads are left to the dot products.
inline constexpr CpuFeatures byte_matrix_features = CpuFeatures::dotprod | CpuFeatures::i8mm;

/// Both factors are signed. These keep their order, or Clang would load a whole tile's factors first.
LISSOM_INLINE Bits add_square(Bits square, Bits two_rows, Bits two_columns) {
  __asm__ volatile(LISSOM_SMMLA "%0.4s, %1.16b, %2.16b" : "+w"(square) : "w"(two_rows), "w"(two_columns));
  return square;
}

LISSOM_INLINE Bits splat_octet(const void* source) {
  uint64_t octet;
  __builtin_memcpy(&octet, source, 8);
  return reinterpret_cast<Bits>(vdupq_n_u64(octet));
}

/// The first or second halves of two vectors. That pairs the octets of two rows, makes a square of two rows
/// of sums, and makes a row of two squares.
template <class Vector>
LISSOM_INLINE Vector join_halves(Vector x, Vector y, int half) {
  return half == 0 ? __builtin_shufflevector(x, y, 0, 1, 4, 5) : __builtin_shufflevector(x, y, 2, 3, 6, 7);
}

/// The octets of the first or second two columns, from two vectors of quads.
LISSOM_INLINE Bits join_quads(Bits x, Bits y, int half) {
  return half == 0 ? __builtin_shufflevector(x, y, 0, 4, 1, 5) : __builtin_shufflevector(x, y, 2, 6, 3, 7);
}

/// Adds the products of an octet of each row and a panel's row of octets.
template <int pairs, int squares>
LISSOM_INLINE void add_squares(Bits (&sums)[pairs][squares], const Bits (&a)[pairs], const void* octets) {
  for_tile<squares, 1>([&](int s, int) {
    const Bits b = load_bits(static_cast<const Bits*>(octets) + s);
    for_tile<pairs, 1>([&](int p, int) { sums[p][s] = add_square(sums[p][s], a[p], b); });
  });
}

/// The same for two octets of each row, which `row(r)` gives, and two rows of a panel.
template <int pairs, int squares, class Row>
LISSOM_INLINE void add_squares_twice(Bits (&sums)[pairs][squares], Row row, const void* octets) {
  Bits first[pairs], second[pairs];
  for_tile<pairs, 1>([&](int p, int) {
    const Bits upper = row(2 * p), lower = row(2 * p + 1);
    Bits both[] = {join_halves(upper, lower, 0), join_halves(upper, lower, 1)};
    __asm__ volatile("" : "+w"(both[0]), "+w"(both[1]));  // so that the rows free their registers now
    first[p] = both[0];
    second[p] = both[1];
  });
  add_squares(sums, first, octets);
  add_squares(sums, second, static_cast<const Bits*>(octets) + 2 * panel_vectors);
}

}  // namespace lissom::LISSOM_ISA

#endif
