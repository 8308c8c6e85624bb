// Bytes in the vectors of simd.h. Only `.isa.cpp` files include this.
#pragma once

#include "kernels/byte_dot.h"
#include "kernels/simd.h"

namespace lissom::LISSOM_ISA {

using LaneBytes = uint8_t __attribute__((vector_size(lanes)));
using Shorts = int16_t __attribute__((vector_size(4 * lanes)));

/// The width of the panels of quantised weights, which is also that of f32 panels.
inline constexpr int panel_vectors = register_count / 8;
inline constexpr int panel_width = panel_vectors * lanes;

LISSOM_INLINE Bits load_bits(const void* source) {
  Bits x;
  __builtin_memcpy(&x, source, sizeof x);
  return x;
}

/// Four bytes, in every lane.
LISSOM_INLINE Bits splat_quad(const void* source) {
  uint32_t quad;
  __builtin_memcpy(&quad, source, 4);
  return quad - Bits{};
}

LISSOM_INLINE Ints as_signed(Bits x) { return reinterpret_cast<Ints>(x); }
LISSOM_INLINE Bits as_unsigned(Ints x) { return reinterpret_cast<Bits>(x); }

/// Up to `count` unsigned bytes, one to a lane. The other lanes are 0.
LISSOM_INLINE Ints load_bytes(const uint8_t* source, int64_t count) {
#if LISSOM_AVX512
  const auto mask = static_cast<__mmask16>((1u << lesser<int64_t>(count, lanes)) - 1);
  return reinterpret_cast<Ints>(_mm512_maskz_cvtepu8_epi32(mask, _mm_maskz_loadu_epi8(mask, source)));
#else
  LaneBytes bytes{};
  if (count >= lanes) [[likely]] {
    __builtin_memcpy(&bytes, source, lanes);
  } else {
    LaneBytes some{};
    __builtin_memcpy(&some, source, static_cast<size_t>(count));
    bytes = some;
  }
#if LISSOM_AVX2
  return reinterpret_cast<Ints>(_mm256_cvtepu8_epi32(_mm_set_epi64x(0, reinterpret_cast<int64_t>(bytes))));
#else
  return __builtin_convertvector(bytes, Ints);
#endif
#endif
}

/// The low bytes of up to `count` lanes.
LISSOM_INLINE void store_bytes(uint8_t* target, Ints x, int64_t count) {
#if LISSOM_AVX2
  const auto low = reinterpret_cast<__m256i>(x & 0xff);
  const __m128i shorts = _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
  const __m128i bytes = _mm_packus_epi16(shorts, shorts);
#else
  const LaneBytes bytes = __builtin_convertvector(x, LaneBytes);
#endif
  if (count >= lanes) [[likely]] {
    __builtin_memcpy(target, &bytes, lanes);
  } else {
    const auto some = bytes;
    __builtin_memcpy(target, &some, static_cast<size_t>(count));
  }
}

/// Rounds to even, adds the zero point and clamps to the 256 values from `lowest`, which NaN gives too.
LISSOM_INLINE Ints to_codes(Floats x, Floats zero, float lowest) {
  x = round(x) + zero;
  return to_ints(min(splat(lowest + 255), select(x > lowest, x, splat(lowest))));
}

/// Adds the two products of each lane. Each must fit in 16 bits.
LISSOM_INLINE Bits add_pairs(Bits sums, Shorts a, Shorts b) {
#if LISSOM_AVX512
  return sums + reinterpret_cast<Bits>(
                    _mm512_madd_epi16(reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b)));
#elif LISSOM_AVX2
  return sums + reinterpret_cast<Bits>(
                    _mm256_madd_epi16(reinterpret_cast<__m256i>(a), reinterpret_cast<__m256i>(b)));
#elif LISSOM_NEON
  return as_unsigned(vpadalq_s16(as_signed(sums), a * b));
#else
  const auto products = reinterpret_cast<Bits>(a * b);
  return sums + as_unsigned((as_signed(products << 16) >> 16) + (as_signed(products) >> 16));
#endif
}

/// The way that this set takes when asked for `dot`.
constexpr ByteDot supported(ByteDot dot) {
  return LISSOM_AVX512                             ? dot
         : LISSOM_AVX2 && dot != ByteDot::widening ? ByteDot::pairwise
                                                   : ByteDot::widening;
}

/// The height of a tile of `panel_vectors` whose sums stay in registers.
constexpr int tile_rows(ByteDot dot) { return LISSOM_AVX512 && dot != ByteDot::widening ? 6 : 4; }

/// Adds the four products of each lane's bytes.
template <ByteDot dot>
LISSOM_INLINE Bits add_dots(Bits sums, Bits unsigned_bytes, Bits signed_bytes) {
#if LISSOM_AVX512
  if constexpr (dot == ByteDot::vnni) {
    // The intrinsic would need other compiler flags, and GCC 12 copies its sums at every step.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sums;
  } else if constexpr (dot == ByteDot::pairwise) {
    const __m512i pairs = _mm512_maddubs_epi16(reinterpret_cast<__m512i>(unsigned_bytes),
                                               reinterpret_cast<__m512i>(signed_bytes));
    return add_pairs(sums, reinterpret_cast<Shorts>(pairs), Shorts{} + 1);
  }
#elif LISSOM_AVX2
  if constexpr (dot == ByteDot::pairwise) {
    const __m256i pairs = _mm256_maddubs_epi16(reinterpret_cast<__m256i>(unsigned_bytes),
                                               reinterpret_cast<__m256i>(signed_bytes));
    return add_pairs(sums, reinterpret_cast<Shorts>(pairs), Shorts{} + 1);
  }
#endif
  using Halves = uint16_t __attribute__((vector_size(4 * lanes)));
  const auto a = reinterpret_cast<Halves>(unsigned_bytes), b = reinterpret_cast<Halves>(signed_bytes);
  sums = add_pairs(sums, reinterpret_cast<Shorts>(a & 0xff), reinterpret_cast<Shorts>(b << 8) >> 8);
  return add_pairs(sums, reinterpret_cast<Shorts>(a >> 8), reinterpret_cast<Shorts>(b) >> 8);
}

/// Calls `action(r, v)` for each vector of a tile.
template <int rows, class Action>
LISSOM_INLINE void for_tile(Action action) {
  LISSOM_UNROLL
  for (int r = 0; r < rows; ++r) {
    LISSOM_UNROLL
    for (int v = 0; v < panel_vectors; ++v) action(r, v);
  }
}

}  // namespace lissom::LISSOM_ISA
