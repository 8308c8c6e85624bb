// fp16 and bf16 values in the vectors of simd.h. Only `.isa.cpp` files include this.
#pragma once

#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {

/// As many 16-bit values as Floats has lanes.
using LaneShorts = uint16_t __attribute__((vector_size(2 * lanes)));

// These read `lanes` values at any alignment. Widening is exact, whatever the mode for subnormal numbers.

LISSOM_INLINE Bits load_zero_extended(const void* source) {
  LaneShorts x;
  __builtin_memcpy(&x, source, sizeof x);
#if LISSOM_AVX512
  return reinterpret_cast<Bits>(_mm512_maskz_cvtepu16_epi32(0xffff, reinterpret_cast<__m256i>(x)));
#elif LISSOM_AVX2
  return reinterpret_cast<Bits>(_mm256_cvtepu16_epi32(reinterpret_cast<__m128i>(x)));
#elif LISSOM_NEON
  return vmovl_u16(x);
#else
  return __builtin_convertvector(x, Bits);
#endif
}

LISSOM_INLINE Floats load_bf16(const void* source) {
  return reinterpret_cast<Floats>(load_zero_extended(source) << 16);
}

LISSOM_INLINE Floats load_f16(const void* source) {
#if LISSOM_AVX512
  return _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_si256(static_cast<const __m256i*>(source)));
#elif LISSOM_AVX2
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(source)));
#elif LISSOM_NEON
  return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(static_cast<const uint8_t*>(source))));
#else
  const Bits x = load_zero_extended(source);
  const Ints magnitude = reinterpret_cast<Ints>(x & 0x7fff);
  constexpr int32_t rebias = (127 - 15) << 23;
  const Ints normal = (magnitude << 13) + rebias + ((magnitude >= 0x7c00) & rebias);
  const Ints subnormal = bits_of(to_floats(magnitude) * 0x1p-24f);
  return from_bits(select(magnitude < 0x400, subnormal, normal) | reinterpret_cast<Ints>((x & 0x8000) << 16));
#endif
}

}  // namespace lissom::LISSOM_ISA
