// The ways to sum products of bytes, four to a lane. Only `.isa.cpp` files include this.
//
// The native instructions are written as assembly, so they need no compiler flags, and only the functions
// that use them need a CPU that has them. GCC 12 would also copy the sums around each intrinsic.
#pragma once

#include "base/os/cpu.h"
#include "kernels/simd/bytes.h"

namespace lissom::LISSOM_ISA {

/// How products of bytes are summed. `native` does four in one instruction, and needs `native_dot_feature`.
enum class DotMethod { composed, native };

inline constexpr CpuFeatures native_dot_feature = LISSOM_AVX512 ? CpuFeatures::avx512_vnni
                                                  : LISSOM_AVX2 ? CpuFeatures::avx_vnni
                                                  : LISSOM_NEON ? CpuFeatures::dotprod
                                                                : CpuFeatures::none;
inline constexpr bool has_native_dots = native_dot_feature != CpuFeatures::none;
inline constexpr bool has_pair_sums = LISSOM_AVX2 || LISSOM_AVX512;
/// Otherwise one factor of every way is unsigned.
inline constexpr bool native_dots_are_signed = LISSOM_NEON;

// On x86 these two add in place, or GCC 12 would regroup the sums of a tile, copy them and spill them.

/// Adds the two products of each lane. Each must fit in 16 bits.
LISSOM_INLINE Bits add_pairs(Bits sums, Shorts a, Shorts b) {
#if LISSOM_AVX2 || LISSOM_AVX512
  Bits products;
  __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=v"(products) : "v"(a), "v"(b));
  return sums;
#elif LISSOM_NEON
  return as_unsigned(vpadalq_s16(as_signed(sums), a * b));
#else
  const auto products = reinterpret_cast<Bits>(a * b);
  return sums + as_unsigned((as_signed(products << 16) >> 16) + (as_signed(products) >> 16));
#endif
}

/// Adds in lanes of 16 bits.
LISSOM_INLINE Bits add_as_shorts(Bits sums, Shorts x) {
#if LISSOM_AVX2 || LISSOM_AVX512
  __asm__("vpaddw %1, %0, %0" : "+v"(sums) : "v"(x));
  return sums;
#else
  return reinterpret_cast<Bits>(reinterpret_cast<Shorts>(sums) + x);
#endif
}

// The two bytes of each 16 bits.
using UnsignedShorts = uint16_t __attribute__((vector_size(4 * lanes)));
LISSOM_INLINE Shorts low_unsigned(Bits x) { return reinterpret_cast<Shorts>(x) & 0xff; }
LISSOM_INLINE Shorts high_unsigned(Bits x) {
  return reinterpret_cast<Shorts>(reinterpret_cast<UnsignedShorts>(x) >> 8);
}
LISSOM_INLINE Shorts low_signed(Bits x) {
  return reinterpret_cast<Shorts>(reinterpret_cast<UnsignedShorts>(x) << 8) >> 8;
}
LISSOM_INLINE Shorts high_signed(Bits x) { return reinterpret_cast<Shorts>(x) >> 8; }

/// Works for all bytes, on every CPU.
LISSOM_INLINE Bits add_widened_dots(Bits sums, Bits unsigned_bytes, Bits signed_bytes) {
  sums = add_pairs(sums, low_unsigned(unsigned_bytes), low_signed(signed_bytes));
  return add_pairs(sums, high_unsigned(unsigned_bytes), high_signed(signed_bytes));
}

/// The sums of neighbouring products, which must be known to fit in 16 bits.
LISSOM_INLINE Shorts pair_sums(Bits unsigned_bytes, Bits signed_bytes) {
#if LISSOM_AVX512
  return reinterpret_cast<Shorts>(_mm512_maddubs_epi16(reinterpret_cast<__m512i>(unsigned_bytes),
                                                       reinterpret_cast<__m512i>(signed_bytes)));
#elif LISSOM_AVX2
  return reinterpret_cast<Shorts>(_mm256_maddubs_epi16(reinterpret_cast<__m256i>(unsigned_bytes),
                                                       reinterpret_cast<__m256i>(signed_bytes)));
#else
  return low_unsigned(unsigned_bytes) * low_signed(signed_bytes) +
         high_unsigned(unsigned_bytes) * high_signed(signed_bytes);
#endif
}

// A sum in shorts: the first pair_sums, each further one, and the total of the two shorts in each lane. They
// keep their order, or GCC 12 would compute the products of a whole tile first and spill them.

LISSOM_INLINE Bits first_pair_sums(Bits unsigned_bytes, Bits signed_bytes) {
#if LISSOM_AVX2 || LISSOM_AVX512
  Bits sums;
  __asm__ volatile("vpmaddubsw %2, %1, %0" : "=v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
  return sums;
#else
  return reinterpret_cast<Bits>(pair_sums(unsigned_bytes, signed_bytes));
#endif
}

LISSOM_INLINE Bits add_pair_sums(Bits sums, Bits unsigned_bytes, Bits signed_bytes) {
#if LISSOM_NEON
  __asm__ volatile("mla %0.8h, %1.8h, %2.8h\n\tmla %0.8h, %3.8h, %4.8h"
                   : "+&w"(sums)
                   : "w"(low_unsigned(unsigned_bytes)), "w"(low_signed(signed_bytes)),
                     "w"(high_unsigned(unsigned_bytes)), "w"(high_signed(signed_bytes)));
  return sums;
#else
  return add_as_shorts(sums, reinterpret_cast<Shorts>(first_pair_sums(unsigned_bytes, signed_bytes)));
#endif
}

LISSOM_INLINE Ints pair_totals(Bits sums) {
#if LISSOM_AVX2 || LISSOM_AVX512
  static constexpr Shorts ones = Shorts{} + 1;  // in memory, since a tile leaves no register for them
  __asm__ volatile("vpmaddwd %1, %0, %0" : "+v"(sums) : "m"(ones));
  return as_signed(sums);
#else
  return as_signed(add_pairs(Bits{}, reinterpret_cast<Shorts>(sums), Shorts{} + 1));
#endif
}

LISSOM_INLINE Bits add_shorts(Bits sums, Shorts x) { return add_pairs(sums, x, Shorts{} + 1); }

#if defined(__ARM_FEATURE_DOTPROD)
#define LISSOM_SDOT "sdot "
#else
// This holds for the rest of the unit, so it also allows what a compiler that lacks dotprod may have.
#define LISSOM_SDOT ".arch armv8.3-a+dotprod+fp16+sve\n\tsdot "
#endif

/// `a` is unsigned unless `native_dots_are_signed`, and `b` is signed.
LISSOM_INLINE Bits add_native_dots(Bits sums, Bits a, Bits b) {
#if LISSOM_AVX512
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif LISSOM_AVX2
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#elif LISSOM_NEON
  __asm__(LISSOM_SDOT "%0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
#else
  sums = add_widened_dots(sums, a, b);
#endif
  return sums;
}

template <DotMethod dot>
LISSOM_INLINE Bits add_dots(Bits sums, Bits a, Bits b) {
  return dot == DotMethod::native ? add_native_dots(sums, a, b) : add_widened_dots(sums, a, b);
}

/// Calls `action(r, v)` for each vector of a tile.
template <int rows, int vectors = panel_vectors, class Action>
LISSOM_INLINE void for_tile(Action action) {
  LISSOM_UNROLL
  for (int r = 0; r < rows; ++r) {
    LISSOM_UNROLL
    for (int v = 0; v < vectors; ++v) action(r, v);
  }
}

#if LISSOM_NEON
/// Multiplies 16 bytes of each row by four rows of quads, whose vectors `quads(row, v)` gives.
template <int lane = 0, int rows, int vectors, class Quads>
LISSOM_INLINE void add_dots_by_lanes(Bits (&sums)[rows][vectors], const Bits (&a)[rows], Quads quads) {
  LISSOM_UNROLL
  for (int v = 0; v < vectors; ++v) {
    const Bits b = quads(lane, v);
    LISSOM_UNROLL
    for (int r = 0; r < rows; ++r) {
      Bits sum = sums[r][v];  // GCC would leave the array in memory if it were an operand itself
      __asm__(LISSOM_SDOT "%0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(b), "w"(a[r]), "i"(lane));
      sums[r][v] = sum;
    }
  }
  if constexpr (lane < 3) add_dots_by_lanes<lane + 1>(sums, a, quads);
}
#endif

}  // namespace lissom::LISSOM_ISA
