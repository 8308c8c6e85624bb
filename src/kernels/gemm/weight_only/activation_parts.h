// Rounding a row of activations to ActivationParts. Only `.isa.cpp` files include this.
#pragma once

#include "kernels/gemm/weight_only/microkernel.h"
#include "kernels/simd/byte_dots.h"
#include "kernels/simd/vector_math.h"

namespace lissom::LISSOM_ISA::blockwise {

/// Stores 16 whole numbers as bytes, and brings together those that meet one plane.
LISSOM_INLINE void store_by_planes(int8_t* target, const Floats (&values)[16 / lanes], int bits) {
  using Sixteen = uint8_t __attribute__((vector_size(16)));
  Sixteen x;
#if LISSOM_AVX2
  const __m256i shorts = _mm256_packs_epi32(_mm256_cvtps_epi32(values[0]), _mm256_cvtps_epi32(values[1]));
  const __m128i mixed = _mm_packs_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
  x = reinterpret_cast<Sixteen>(_mm_shuffle_epi32(mixed, 0xd8));
#else
  for_tile<16 / lanes, 1>([&](int v, int) {
    store_bytes(reinterpret_cast<uint8_t*>(&x) + v * lanes, to_ints(values[v]), lanes);
  });
#endif
  if (bits == 4) x = __builtin_shufflevector(x, x, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
  if (bits == 2) x = __builtin_shufflevector(x, x, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  __builtin_memcpy(target, &x, 16);
}

LISSOM_INLINE int64_t parts_in_block(const WeightOnlyFormat& format) {
  return (format.block_size + ActivationPart::size - 1) / ActivationPart::size;
}

/// What turns the sum of a block's scaled bytes into ActivationPart::offset. It is a power of two.
LISSOM_INLINE float offset_factor(const WeightOnlyFormat& format) {
  return static_cast<float>(-(1 << (format.bits - 1))) / static_cast<float>(parts_in_block(format));
}

/// Combines the lanes of each of `lanes` vectors, into one lane each.
template <class Combine>
LISSOM_INLINE Floats reduce_each(Floats (&vectors)[lanes], Combine combine) {
  transpose(vectors);
  Floats result = vectors[0];
  for_tile<lanes - 1, 1>([&](int i, int) { result = combine(result, vectors[i + 1]); });
  return result;
}

/// Takes `lanes` blocks at a time, so that they share the work across lanes and the divisions.
inline void quantize_row(ActivationPart* row, const float* values, const WeightOnlyFormat& format) {
  const int64_t size = format.block_size, count = format.blocks, parts = parts_in_block(format);
  const int bits = format.bits;
  const float factor = offset_factor(format);
  // As integers, magnitudes keep their order, and NaN is the largest. It then spreads through the scale.
  const auto larger = [](Floats a, Floats b) {
    return from_bits(bits_of(a) > bits_of(b) ? bits_of(a) : bits_of(b));
  };
  for (int64_t first = 0; first < count; first += lanes, values += lanes * size, row += lanes * parts) {
    const int64_t blocks = lesser<int64_t>(lanes, count - first);
    Floats by_block[lanes];
    for (int64_t i = 0; i < lanes; ++i) {
      Floats magnitudes{};
      for (int64_t k = 0; k < size && i < blocks; k += 16)
        for_tile<16 / lanes, 1>([&](int v, int) {
          magnitudes = larger(magnitudes, abs(load(values + i * size + k + v * lanes)));
        });
      by_block[i] = magnitudes;
    }
    const Floats largest = reduce_each(by_block, larger), scales = largest / 127;
    const Floats inverses = select((largest > 0x1p-120f) & (largest < infinity), 127 / largest, Floats{});
    for (int64_t i = 0; i < blocks; ++i) {
      // Without an inverse the bytes are 0, also those of infinities and NaN.
      const Ints is_valid = splat(inverses[i]) != 0;
      Floats sums{};
      for (uint64_t k = 0; k < static_cast<uint64_t>(size); k += 16) {
        Floats rounded[16 / lanes];
        for_tile<16 / lanes, 1>([&](int v, int) {
          rounded[v] =
              round(from_bits(bits_of(load(values + i * size + k + v * lanes) * inverses[i]) & is_valid));
          sums += rounded[v];
        });
        store_by_planes(row[i * parts + k / ActivationPart::size].bytes + k % ActivationPart::size, rounded,
                        bits);
      }
      by_block[i] = sums;
    }
    const Floats sums = reduce_each(by_block, [](Floats a, Floats b) { return a + b; });
    const Floats offsets = sums * scales * factor;
    const Ints starts = to_ints(sums * static_cast<float>(-(1 << (bits - 1))));
    for (int64_t i = 0; i < blocks; ++i) {
      for (ActivationPart* part = row + i * parts; part < row + (i + 1) * parts; ++part) {
        part->scale = scales[i];
        part->start = starts[i];
        part->offset = offsets[i];
      }
    }
  }
}

}  // namespace lissom::LISSOM_ISA::blockwise
