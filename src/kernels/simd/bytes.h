// Bytes in the vectors of simd.h. Only `.isa.cpp` files include this.
#pragma once

#include "kernels/quantize/quant_params.h"
#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {

using LaneBytes = uint8_t __attribute__((vector_size(lanes)));
using Bytes = uint8_t __attribute__((vector_size(4 * lanes)));
using Shorts = int16_t __attribute__((vector_size(4 * lanes)));

/// The width of the panels of quantised weights, which is also that of f32 panels.
inline constexpr int panel_vectors = register_count / 8;
inline constexpr int panel_width = panel_vectors * lanes;
inline constexpr int vector_bytes = 4 * lanes;

LISSOM_INLINE Bits load_bits(const void* source) {
  Bits x;
  __builtin_memcpy(&x, source, sizeof x);
  return x;
}

LISSOM_INLINE void store_bits(void* target, Bits x) { __builtin_memcpy(target, &x, sizeof x); }

/// Copies from 1 to `2 * size` bytes, as two pieces that may overlap.
template <int size>
LISSOM_INLINE void move_few(void* target, const void* source, int64_t count) {
  if constexpr (size > 1) {
    if (count < size) return move_few<size / 2>(target, source, count);
  }
  __builtin_memcpy(target, source, size);
  __builtin_memcpy(static_cast<char*>(target) + count - size, static_cast<const char*>(source) + count - size,
                   size);
}

/// The first `count` bytes of a vector, one or more. The others are 0.
LISSOM_INLINE Bits load_some(const uint8_t* source, int64_t count) {
  if (count >= vector_bytes) return load_bits(source);
#if LISSOM_AVX512
  return reinterpret_cast<Bits>(_mm512_maskz_loadu_epi8((uint64_t{1} << count) - 1, source));
#else
  Bits some{};
  move_few<vector_bytes / 2>(&some, source, count);
  return some;
#endif
}

LISSOM_INLINE void store_some(uint8_t* target, Bits x, int64_t count) {
  if (count >= vector_bytes) return store_bits(target, x);
#if LISSOM_AVX512
  _mm512_mask_storeu_epi8(target, (uint64_t{1} << count) - 1, reinterpret_cast<__m512i>(x));
#else
  const Bits some = x;
  move_few<vector_bytes / 2>(target, &some, count);
#endif
}

/// What to XOR bytes with to change them between signed and unsigned, which differ by 128.
LISSOM_INLINE Bits sign_flip(bool flips) { return (flips ? 0x80808080 : 0) - Bits{}; }

/// Four bytes, in every lane.
LISSOM_INLINE Bits splat_quad(const void* source) {
  uint32_t quad;
  __builtin_memcpy(&quad, source, 4);
  return quad - Bits{};
}

LISSOM_INLINE Ints as_signed(Bits x) { return reinterpret_cast<Ints>(x); }
LISSOM_INLINE Bits as_unsigned(Ints x) { return reinterpret_cast<Bits>(x); }

/// Up to `count` unsigned bytes, one or more, each in a lane. The other lanes are 0.
LISSOM_INLINE Ints load_bytes(const uint8_t* source, int64_t count) {
#if LISSOM_AVX512
  const __m128i bytes = count >= lanes
                            ? _mm_loadu_si128(reinterpret_cast<const __m128i*>(source))
                            : _mm_maskz_loadu_epi8(static_cast<__mmask16>((1u << count) - 1), source);
  return reinterpret_cast<Ints>(_mm512_maskz_cvtepu8_epi32(0xffff, bytes));
#else
  LaneBytes bytes{};
  if (count >= lanes) [[likely]] {
    __builtin_memcpy(&bytes, source, lanes);
  } else {
    LaneBytes some{};
    move_few<lanes / 2>(&some, source, count);
    bytes = some;
  }
#if LISSOM_AVX2
  return reinterpret_cast<Ints>(_mm256_cvtepu8_epi32(_mm_set_epi64x(0, reinterpret_cast<int64_t>(bytes))));
#elif LISSOM_NEON
  const uint8x8_t low = vreinterpret_u8_u32(vdup_n_u32(reinterpret_cast<uint32_t>(bytes)));
  return as_signed(vmovl_u16(vget_low_u16(vmovl_u8(low))));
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
    move_few<lanes / 2>(target, &some, count);
  }
}

/// Rounds to even, adds the zero point and clamps to the 256 values from `lowest`, which NaN gives too.
LISSOM_INLINE Ints quantize_lanes(Floats x, Floats zero_point, float lowest) {
  x = round(x) + zero_point;
  return to_ints(min(splat(lowest + 255), select(x > lowest, x, splat(lowest))));
}

/// Dequantises up to `count` bytes.
LISSOM_INLINE Floats load_reals(const uint8_t* source, int64_t count, const QuantParams& quant) {
  return to_floats((load_bytes(source, count) ^ (quant.is_signed ? 128 : 0)) - quant.zero_point) *
         quant.scale;
}

/// Quantises four vectors of reals that have been divided by the scale to one of bytes. NaN gives the lowest.
class Encoder {
 public:
  explicit LISSOM_INLINE Encoder(const QuantParams& quant)
      : low_(static_cast<float>(quant.low - quant.zero_point) - Floats{}),
        high_(static_cast<float>(quant.high - quant.zero_point) - Floats{}),
        zero_point_(static_cast<int16_t>(quant.zero_point) - Shorts{}),
        least_(static_cast<uint8_t>(quant.low) - Bytes{}),
        flip_(sign_flip(quant.is_signed)) {}

  /// The quantised value less the zero point.
  LISSOM_INLINE Floats centred(Floats x) const { return round(min(high_, raised(x))); }

  LISSOM_INLINE Bits operator()(const Floats (&x)[4]) const {
    // The conversion of x86 turns NaN and all that is too low into INT32_MIN, which then saturates.
#if LISSOM_AVX512
    const auto whole = [&](int i) { return _mm512_maskz_cvtps_epi32(0xffff, min(high_, x[i])); };
    const auto half = [&](int i) {
      return _mm512_adds_epi16(_mm512_packs_epi32(whole(i), whole(i + 1)),
                               reinterpret_cast<__m512i>(zero_point_));
    };
    const auto mixed = reinterpret_cast<Bits>(
        _mm512_max_epu8(_mm512_packus_epi16(half(0), half(2)), reinterpret_cast<__m512i>(least_)));
    return __builtin_shufflevector(mixed, mixed, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15) ^
           flip_;
#elif LISSOM_AVX2
    const auto whole = [&](int i) { return _mm256_cvtps_epi32(min(high_, x[i])); };
    const auto half = [&](int i) {
      return _mm256_adds_epi16(_mm256_packs_epi32(whole(i), whole(i + 1)),
                               reinterpret_cast<__m256i>(zero_point_));
    };
    const auto mixed = reinterpret_cast<Bits>(
        _mm256_max_epu8(_mm256_packus_epi16(half(0), half(2)), reinterpret_cast<__m256i>(least_)));
    return __builtin_shufflevector(mixed, mixed, 0, 4, 1, 5, 2, 6, 3, 7) ^ flip_;
#elif LISSOM_NEON
    const auto whole = [&](int i) {
      return reinterpret_cast<Shorts>(vcvtnq_s32_f32(min(high_, raised(x[i]))));
    };
    const auto half = [&](int i) {
      return reinterpret_cast<Bytes>(vuzp1q_s16(whole(i), whole(i + 1)) + zero_point_);
    };
    return reinterpret_cast<Bits>(vuzp1q_u8(half(0), half(2))) ^ flip_;
#else
    Bytes quantized;
    LISSOM_UNROLL
    for (int i = 0; i < 4; ++i) {
      const LaneBytes some = __builtin_convertvector(to_ints(centred(x[i])) + zero_point_[0], LaneBytes);
      __builtin_memcpy(reinterpret_cast<char*>(&quantized) + i * lanes, &some, lanes);
    }
    return reinterpret_cast<Bits>(quantized) ^ flip_;
#endif
  }

 private:
  LISSOM_INLINE Floats raised(Floats x) const {
#if LISSOM_AVX2 || LISSOM_AVX512
    return max(x, low_);
#elif LISSOM_NEON
    return vmaxnmq_f32(x, low_);
#else
    return select(x > low_, x, low_);
#endif
  }

  Floats low_, high_;
  Shorts zero_point_;
  [[maybe_unused]] Bytes least_;
  Bits flip_;
};

/// Calls `value(position, count)` for each vector of `total` elements, and stores the quantised values of its
/// results.
template <class Value>
LISSOM_INLINE void encode_all(uint8_t* target, int64_t total, const QuantParams& quant, Value value) {
  const Encoder encode(quant);
  int64_t i = 0;
  for (; i + vector_bytes <= total; i += vector_bytes) {
    store_bits(target + i, encode({value(i, lanes), value(i + lanes, lanes), value(i + 2 * lanes, lanes),
                                   value(i + 3 * lanes, lanes)}));
  }
  if (i == total) return;
  Floats last[4] = {};
  for (int64_t at = i; at < total; at += lanes) last[(at - i) / lanes] = value(at, total - at);
  store_some(target + i, encode(last), total - i);
}

/// Turns four vectors of bytes into quads: lane j of the results, end to end, has byte j of each.
LISSOM_INLINE void interleave(Bits (&x)[4]) {
#if LISSOM_AVX512
#define LISSOM_ZIP(half, bits, a, b) \
  _mm512_unpack##half##_epi##bits(reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b))
#define LISSOM_SPREAD 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15
#elif LISSOM_AVX2
#define LISSOM_ZIP(half, bits, a, b) \
  _mm256_unpack##half##_epi##bits(reinterpret_cast<__m256i>(a), reinterpret_cast<__m256i>(b))
#define LISSOM_SPREAD 0, 2, 4, 6, 1, 3, 5, 7
#else
  using Of8 = Bytes;
  using Of16 = Shorts;
#define LISSOM_ZIP_lo8 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define LISSOM_ZIP_hi8 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#define LISSOM_ZIP_lo16 0, 8, 1, 9, 2, 10, 3, 11
#define LISSOM_ZIP_hi16 4, 12, 5, 13, 6, 14, 7, 15
#define LISSOM_ZIP(half, bits, a, b)                                                    \
  __builtin_shufflevector(reinterpret_cast<Of##bits>(a), reinterpret_cast<Of##bits>(b), \
                          LISSOM_ZIP_##half##bits)
#define LISSOM_SPREAD 0, 1, 2, 3
#endif
  // x86 zips within each 16 bytes, so those must first get the right ones.
  LISSOM_UNROLL
  for (Bits& bytes : x) bytes = __builtin_shufflevector(bytes, bytes, LISSOM_SPREAD);
  const auto first_low = LISSOM_ZIP(lo, 8, x[0], x[1]), first_high = LISSOM_ZIP(hi, 8, x[0], x[1]);
  const auto second_low = LISSOM_ZIP(lo, 8, x[2], x[3]), second_high = LISSOM_ZIP(hi, 8, x[2], x[3]);
  x[0] = reinterpret_cast<Bits>(LISSOM_ZIP(lo, 16, first_low, second_low));
  x[1] = reinterpret_cast<Bits>(LISSOM_ZIP(hi, 16, first_low, second_low));
  x[2] = reinterpret_cast<Bits>(LISSOM_ZIP(lo, 16, first_high, second_high));
  x[3] = reinterpret_cast<Bits>(LISSOM_ZIP(hi, 16, first_high, second_high));
#undef LISSOM_ZIP
#undef LISSOM_SPREAD
}

}  // namespace lissom::LISSOM_ISA
