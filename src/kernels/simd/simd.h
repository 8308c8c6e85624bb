// The vector types of the instruction set being compiled. Only `.isa.cpp` files include this.
//
// Floats and Ints are the compiler's own vectors, so arithmetic, shifts and bitwise operators work on
// them, also with a scalar on one side. A comparison gives Ints that are -1 where it holds and 0 elsewhere.
#pragma once

#include <cstddef>
#include <cstdint>

#define LISSOM_ISA_NUMBER_portable 1
#define LISSOM_ISA_NUMBER_avx2 2
#define LISSOM_ISA_NUMBER_avx512 3
#define LISSOM_ISA_NUMBER_neon 4
#define LISSOM_ISA_PASTE(isa) LISSOM_ISA_NUMBER_##isa
#define LISSOM_ISA_NUMBER(isa) LISSOM_ISA_PASTE(isa)

// For #if. Compiler flags cannot tell: -march=native also applies to the portable build.
#define LISSOM_AVX2 (LISSOM_ISA_NUMBER(LISSOM_ISA) == LISSOM_ISA_NUMBER_avx2)
#define LISSOM_AVX512 (LISSOM_ISA_NUMBER(LISSOM_ISA) == LISSOM_ISA_NUMBER_avx512)
#define LISSOM_NEON (LISSOM_ISA_NUMBER(LISSOM_ISA) == LISSOM_ISA_NUMBER_neon)

#if LISSOM_AVX2 || LISSOM_AVX512
// GCC 12 warns about the deliberately undefined operands inside its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif LISSOM_NEON
#include <arm_neon.h>
#endif

#define LISSOM_INLINE inline __attribute__((always_inline))
// On x86-64 the portable set serves only processors without AVX2, so there it is kept small.
#if defined(__x86_64__) && !LISSOM_AVX2 && !LISSOM_AVX512
#define LISSOM_FALLBACK 1
#define LISSOM_INLINE_UNLESS_FALLBACK inline __attribute__((noinline))
#else
#define LISSOM_FALLBACK 0
#define LISSOM_INLINE_UNLESS_FALLBACK LISSOM_INLINE
#endif
/// Before a loop with constant bounds. An array of vectors stays in registers only if all such loops unroll.
#define LISSOM_UNROLL _Pragma("GCC unroll 32")

namespace lissom::LISSOM_ISA {

inline constexpr int lanes = LISSOM_AVX512 ? 16 : LISSOM_AVX2 ? 8 : 4;
inline constexpr int register_count = LISSOM_AVX512 || LISSOM_NEON ? 32 : 16;
/// Whether `fma` rounds once. In the portable set it multiplies and then adds.
inline constexpr bool has_fma = LISSOM_AVX2 || LISSOM_AVX512 || LISSOM_NEON;

using Floats = float __attribute__((vector_size(4 * lanes)));
using Ints = int32_t __attribute__((vector_size(4 * lanes)));
/// For logical shifts and arithmetic that may wrap.
using Bits = uint32_t __attribute__((vector_size(4 * lanes)));

template <class T>
constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

// Making and converting.

// Subtracting zero keeps the sign of -0, and compiles to nothing.
LISSOM_INLINE Floats splat(float x) { return x - Floats{}; }
LISSOM_INLINE Ints splat_int(int32_t x) { return x - Ints{}; }

/// 0, 1, 2, ...
LISSOM_INLINE Ints lane_indices() {
  Ints indices{};
  LISSOM_UNROLL
  for (int i = 0; i < lanes; ++i) indices[i] = i;
  return indices;
}

LISSOM_INLINE Ints bits_of(Floats x) { return reinterpret_cast<Ints>(x); }
LISSOM_INLINE Floats from_bits(Ints x) { return reinterpret_cast<Floats>(x); }
LISSOM_INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
/// Towards zero. The result must fit.
LISSOM_INLINE Ints to_ints(Floats x) { return __builtin_convertvector(x, Ints); }

// Memory, at any alignment. A partial access touches only the first `count` elements, 0 to `lanes`.

LISSOM_INLINE Floats load(const void* source) {
  Floats x;
  __builtin_memcpy(&x, source, sizeof x);
  return x;
}

LISSOM_INLINE void store(float* target, Floats x) {
  typedef float Unaligned __attribute__((vector_size(4 * lanes), aligned(4)));
  *reinterpret_cast<Unaligned*>(target) = x;
}

/// The other lanes are 0.
LISSOM_INLINE_UNLESS_FALLBACK Floats load_partial(const void* source, int64_t count) {
#if LISSOM_AVX512
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1u << count) - 1), source);
#elif LISSOM_AVX2
  const Ints mask = lane_indices() < static_cast<int32_t>(count);
  return _mm256_maskload_ps(static_cast<const float*>(source), reinterpret_cast<__m256i>(mask));
#else
  Floats x{};
  LISSOM_UNROLL
  for (int i = 0; i < lanes; ++i) {
    if (i >= count) break;
    float element;
    __builtin_memcpy(&element, static_cast<const char*>(source) + 4 * i, 4);
    x[i] = element;
  }
  return x;
#endif
}

LISSOM_INLINE_UNLESS_FALLBACK void store_partial(float* target, Floats x, int64_t count) {
#if LISSOM_AVX512
  _mm512_mask_storeu_ps(target, static_cast<__mmask16>((1u << count) - 1), x);
#elif LISSOM_AVX2
  // In pieces, because a masked store takes some twenty cycles on Zen.
  if (count == lanes) return store(target, x);
  __m128 rest = _mm256_castps256_ps128(x);
  if (count & 4) {
    _mm_storeu_ps(target, rest);
    rest = _mm256_extractf128_ps(x, 1);
    target += 4;
  }
  if (count & 2) {
    __builtin_memcpy(target, &rest, 8);
    rest = _mm_movehl_ps(rest, rest);
    target += 2;
  }
  if (count & 1) *target = rest[0];
#else
  LISSOM_UNROLL
  for (int i = 0; i < lanes; ++i) {
    if (i < count) target[i] = x[i];
  }
#endif
}

/// A whole vector if `count` is at least `lanes`, or else a partial one. `count` must not be negative.
LISSOM_INLINE Floats load_up_to(const void* source, int64_t count) {
  return count >= lanes ? load(source) : load_partial(source, count);
}
LISSOM_INLINE void store_up_to(float* target, Floats x, int64_t count) {
  count >= lanes ? store(target, x) : store_partial(target, x, count);
}

// Lane by lane.

/// `a` where the mask, a comparison's result, holds, and `b` elsewhere.
LISSOM_INLINE Floats select(Ints mask, Floats a, Floats b) { return mask ? a : b; }
LISSOM_INLINE Ints select(Ints mask, Ints a, Ints b) { return mask ? a : b; }

/// Whether a comparison holds in some lane.
LISSOM_INLINE bool any(Ints mask) {
#if LISSOM_AVX512
  return _mm512_movepi32_mask(reinterpret_cast<__m512i>(mask)) != 0;
#elif LISSOM_AVX2
  return _mm256_movemask_ps(from_bits(mask)) != 0;
#elif LISSOM_NEON
  return vminvq_s32(mask) != 0;
#else
  return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
#endif
}

/// a * b + c.
LISSOM_INLINE Floats fma(Floats a, Floats b, Floats c) {
#if LISSOM_AVX512
  return _mm512_fmadd_ps(a, b, c);
#elif LISSOM_AVX2
  return _mm256_fmadd_ps(a, b, c);
#elif LISSOM_NEON
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

// A NaN in `b` comes out, so put the data second: max(zero, x). What a NaN in `a` gives depends on the set.

LISSOM_INLINE Floats min(Floats a, Floats b) {
#if LISSOM_AVX512
  return _mm512_min_ps(a, b);
#elif LISSOM_AVX2
  return _mm256_min_ps(a, b);
#elif LISSOM_NEON
  return vminq_f32(a, b);
#else
  return a < b ? a : b;
#endif
}

LISSOM_INLINE Floats max(Floats a, Floats b) {
#if LISSOM_AVX512
  return _mm512_max_ps(a, b);
#elif LISSOM_AVX2
  return _mm256_max_ps(a, b);
#elif LISSOM_NEON
  return vmaxq_f32(a, b);
#else
  return a > b ? a : b;
#endif
}

LISSOM_INLINE Floats abs(Floats x) { return from_bits(bits_of(x) & INT32_MAX); }

LISSOM_INLINE Floats copy_sign(Floats magnitude, Floats sign) {
  return from_bits((bits_of(magnitude) & INT32_MAX) | (bits_of(sign) & INT32_MIN));
}

LISSOM_INLINE Floats sqrt(Floats x) {
#if LISSOM_AVX512
  return _mm512_sqrt_ps(x);
#elif LISSOM_AVX2
  return _mm256_sqrt_ps(x);
#elif LISSOM_NEON
  return vsqrtq_f32(x);
#else
  return Floats{__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]), __builtin_sqrtf(x[3])};
#endif
}

/// To the nearest integer, ties to even.
LISSOM_INLINE Floats round(Floats x) {
#if LISSOM_AVX512
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif LISSOM_AVX2
  return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif LISSOM_NEON
  return vrndnq_f32(x);
#elif __FLT_EVAL_METHOD__ == 0
  // From 2^23 on, floats have no fraction.
  return select(abs(x) < 0x1p23f, copy_sign(abs(x) + 0x1p23f - 0x1p23f, x), x);
#else
  return Floats{__builtin_rintf(x[0]), __builtin_rintf(x[1]), __builtin_rintf(x[2]), __builtin_rintf(x[3])};
#endif
}

LISSOM_INLINE Floats floor(Floats x) {
#if LISSOM_AVX512
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#elif LISSOM_AVX2
  return _mm256_round_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#elif LISSOM_NEON
  return vrndmq_f32(x);
#else
  const Floats nearest = round(x);
  return select(nearest > x, nearest - 1.0f, nearest);
#endif
}

LISSOM_INLINE Floats ceil(Floats x) { return -floor(-x); }

// Across lanes.

/// Lane i of the result is lane `i ^ distance` of x.
template <int distance>
LISSOM_INLINE Floats swap_lanes(Floats x) {
  constexpr int d = distance;
#if LISSOM_AVX512
  return __builtin_shufflevector(x, x, d, 1 ^ d, 2 ^ d, 3 ^ d, 4 ^ d, 5 ^ d, 6 ^ d, 7 ^ d, 8 ^ d, 9 ^ d,
                                 10 ^ d, 11 ^ d, 12 ^ d, 13 ^ d, 14 ^ d, 15 ^ d);
#elif LISSOM_AVX2
  return __builtin_shufflevector(x, x, d, 1 ^ d, 2 ^ d, 3 ^ d, 4 ^ d, 5 ^ d, 6 ^ d, 7 ^ d);
#else
  return __builtin_shufflevector(x, x, d, 1 ^ d, 2 ^ d, 3 ^ d);
#endif
}

template <int distance = lanes / 2, class Combine>
LISSOM_INLINE float reduce_lanes(Floats x, Combine combine) {
  if constexpr (distance == 0) {
    return x[0];
  } else {
    return reduce_lanes<distance / 2>(combine(x, swap_lanes<distance>(x)), combine);
  }
}

LISSOM_INLINE float reduce_sum(Floats x) {
  return reduce_lanes(x, [](Floats a, Floats b) { return a + b; });
}
// These two may lose a NaN.
LISSOM_INLINE float reduce_max(Floats x) {
  return reduce_lanes(x, [](Floats a, Floats b) { return max(a, b); });
}
LISSOM_INLINE float reduce_min(Floats x) {
  return reduce_lanes(x, [](Floats a, Floats b) { return min(a, b); });
}

/// Transposes each 4 x 4 block that four vectors form.
LISSOM_INLINE void transpose_quads(Floats& a, Floats& b, Floats& c, Floats& d) {
#if LISSOM_AVX512
#define LISSOM_QUAD(q, i, j, k, l) q + i, q + j, q + k, q + l
#define LISSOM_QUADS(...)                                                                \
  LISSOM_QUAD(0, __VA_ARGS__), LISSOM_QUAD(4, __VA_ARGS__), LISSOM_QUAD(8, __VA_ARGS__), \
      LISSOM_QUAD(12, __VA_ARGS__)
#elif LISSOM_AVX2
#define LISSOM_QUADS(i, j, k, l) i, j, k, l, 4 + i, 4 + j, 4 + k, 4 + l
#else
#define LISSOM_QUADS(i, j, k, l) i, j, k, l
#endif
  const Floats ab_low = __builtin_shufflevector(a, b, LISSOM_QUADS(0, lanes, 1, lanes + 1));
  const Floats ab_high = __builtin_shufflevector(a, b, LISSOM_QUADS(2, lanes + 2, 3, lanes + 3));
  const Floats cd_low = __builtin_shufflevector(c, d, LISSOM_QUADS(0, lanes, 1, lanes + 1));
  const Floats cd_high = __builtin_shufflevector(c, d, LISSOM_QUADS(2, lanes + 2, 3, lanes + 3));
  a = __builtin_shufflevector(ab_low, cd_low, LISSOM_QUADS(0, 1, lanes, lanes + 1));
  b = __builtin_shufflevector(ab_low, cd_low, LISSOM_QUADS(2, 3, lanes + 2, lanes + 3));
  c = __builtin_shufflevector(ab_high, cd_high, LISSOM_QUADS(0, 1, lanes, lanes + 1));
  d = __builtin_shufflevector(ab_high, cd_high, LISSOM_QUADS(2, 3, lanes + 2, lanes + 3));
#undef LISSOM_QUADS
#undef LISSOM_QUAD
}

/// Transposes a square of `lanes` vectors.
LISSOM_INLINE void transpose(Floats (&rows)[lanes]) {
  LISSOM_UNROLL
  for (int i = 0; i < lanes; i += 4) transpose_quads(rows[i], rows[i + 1], rows[i + 2], rows[i + 3]);
#if LISSOM_AVX512
  LISSOM_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Floats upper_even = _mm512_shuffle_f32x4(rows[i], rows[i + 4], 0x88);
    const Floats upper_odd = _mm512_shuffle_f32x4(rows[i], rows[i + 4], 0xdd);
    const Floats lower_even = _mm512_shuffle_f32x4(rows[i + 8], rows[i + 12], 0x88);
    const Floats lower_odd = _mm512_shuffle_f32x4(rows[i + 8], rows[i + 12], 0xdd);
    rows[i] = _mm512_shuffle_f32x4(upper_even, lower_even, 0x88);
    rows[i + 4] = _mm512_shuffle_f32x4(upper_odd, lower_odd, 0x88);
    rows[i + 8] = _mm512_shuffle_f32x4(upper_even, lower_even, 0xdd);
    rows[i + 12] = _mm512_shuffle_f32x4(upper_odd, lower_odd, 0xdd);
  }
#elif LISSOM_AVX2
  LISSOM_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Floats upper = rows[i];
    rows[i] = _mm256_permute2f128_ps(upper, rows[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(upper, rows[i + 4], 0x31);
  }
#endif
}

}  // namespace lissom::LISSOM_ISA
