// The micro-kernels for activations in f32.

#include "kernels/gemm/float/tile.h"
#include "kernels/gemm/weight_only/panel.h"
#include "kernels/simd/dispatch.h"

namespace lissom::LISSOM_ISA {
namespace {

using namespace blockwise;

/// Gives what quantised values stand for before they are scaled: their distance from the middle value, or if
/// `listed` their entries in the codebook.
template <int bits, bool listed>
class Decoder {
 public:
  explicit LISSOM_INLINE Decoder(const WeightOnlyFormat& format) {
    for_tile<1, 16 / lanes>([&](int, int v) {
      table_[v] =
          listed ? load(format.codebook + v * lanes) : centred(as_unsigned(lane_indices() + v * lanes), 0);
    });
    __asm__("" : "+r"(exponent_bits_));  // or compilers move it behind each mask
  }

  /// Value number `i` of each word.
  LISSOM_INLINE Floats operator()(Bits words, int i) const {
    const int shift = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? (i * bits) ^ 24 : i * bits;
    if (!listed && (bits > 4 || !LISSOM_AVX512)) return centred(words, shift);
    const Ints quantized = as_signed(words >> shift);
#if LISSOM_AVX512
    return _mm512_maskz_permutexvar_ps(0xffff, reinterpret_cast<__m512i>(quantized), table_[0]);
#elif LISSOM_AVX2
    const auto half = [&](int v) {
      return _mm256_permutevar8x32_ps(table_[v], reinterpret_cast<__m256i>(quantized));
    };
    return _mm256_blendv_ps(half(0), half(1), from_bits(quantized << 28));
#elif LISSOM_NEON
    const auto part = [&](int v) { return reinterpret_cast<uint8x16_t>(table_[v]); };
    const auto index = reinterpret_cast<Bytes>((quantized & 15) * 0x04040404 + 0x03020100);
    return reinterpret_cast<Floats>(vqtbl4q_u8(uint8x16x4_t{{part(0), part(1), part(2), part(3)}}, index));
#else
    const auto entry = [&](int lane) { return table_[quantized[lane] >> 2 & 3][quantized[lane] & 3]; };
    return Floats{entry(0), entry(1), entry(2), entry(3)};
#endif
  }

 private:
  /// Leaves the value in the mantissa, under the exponent at which its lowest bit counts 1. All the values of
  /// a half word share the first operation, so each costs a mask and an exact subtraction.
  LISSOM_INLINE Floats centred(Bits words, int shift) const {
    const Bits half = words >> (shift & 16);
    const int place = shift & 15;
    const uint32_t mask = (150u - place) << 23 | ((1u << bits) - 1) << place;
    return from_bits(as_signed((half | exponent_bits_) & mask)) -
           static_cast<float>((1 << (23 - place)) + (1 << (bits - 1)));
  }

  Floats table_[16 / lanes];
  uint32_t exponent_bits_ = 0xffu << 23;
};

template <int bits, bool listed = false>
[[gnu::noinline, gnu::flatten]] void multiply_row(float* result, const WeightOnlyPanelGemm& gemm,
                                                  const float* a) {
  const Decoder<bits, listed> value_of(gemm.format);
  constexpr int word_values = 32 / bits, chains = 4 / panel_vectors;
  const int64_t size = gemm.format.block_size;
  const WeightOnlyPanel panel = gemm.panel;
  Floats totals[panel_vectors] = {};
  for (int64_t block = 0, word = 0; block < gemm.format.blocks; ++block) {
    Floats sums[chains][panel_vectors] = {};
    if (panel.zero_points) {
      Floats all{};
      for (int64_t k = 0; k < size; k += lanes) all += load(a + k);
      const float sum = reduce_sum(all);
      const BlockRow zero_points(panel.zero_points, gemm.format.zero_point_type, block);
      for_tile<1>([&](int, int v) { sums[0][v] = zero_points.vectors[v] * -sum; });
    }
    for (const float* end = a + size; a < end; a += word_values) {
      const uint32_t* const quantized = row_of_words(panel, word++);
      prefetch_row(quantized);
      LISSOM_UNROLL
      for (int i = 0; i < word_values; ++i) {
        for_tile<1>([&](int, int v) {
          Floats& sum = sums[i % chains][v];
          sum = fma(value_of(load_bits(quantized + v * lanes), i), splat(a[i]), sum);
        });
      }
    }
    const BlockRow scales(panel.scales, gemm.format.scale_type, block);
    for_tile<chains>(
        [&](int chain, int v) { totals[v] = fma(sums[chain][v], scales.vectors[v], totals[v]); });
  }
  for_tile<1>([&](int, int v) { store(result + v * lanes, totals[v]); });
}

void multiply_floats(const WeightOnlyPanelGemm& gemm, const float* a, int64_t stride) {
  const WeightOnlyFormat& format = gemm.format;
  const auto multiply = format.codebook    ? multiply_row<4, true>
                        : format.bits == 2 ? multiply_row<2>
                        : format.bits == 4 ? multiply_row<4>
                                           : multiply_row<8>;
  for (int64_t row = 0; row < gemm.rows; ++row) {
    float totals[panel_width];
    multiply(totals, gemm, a + row * stride);
    write(gemm, totals, row, 1);
  }
}

template <int bits, bool listed = false>
[[gnu::noinline, gnu::flatten]] void dequantize_words(float* target, const WeightOnlyPanelGemm& gemm,
                                                      int64_t first, int64_t end) {
  constexpr int word_values = 32 / bits;
  const Decoder<bits, listed> value_of(gemm.format);
  const int block_shift = __builtin_ctzll(static_cast<uint64_t>(gemm.format.block_size));
  const WeightOnlyPanel panel = gemm.panel;
  float scales[panel_width], zero_points[panel_width] = {};
  for (int64_t k = first, block = -1; k < end; k += word_values, target += word_values * panel_width) {
    if (block != k >> block_shift) {
      block = k >> block_shift;
      widen_block(scales, panel.scales, gemm.format.scale_type, block);
      if (panel.zero_points) widen_block(zero_points, panel.zero_points, gemm.format.zero_point_type, block);
    }
    const uint32_t* const quantized = row_of_words(panel, k / word_values);
    prefetch_row(quantized);
    for (int j = 0; j < panel_width; j += lanes) {
      const Floats scale = load(scales + j), zero_point = load(zero_points + j);
      const Bits words = load_bits(quantized + j);
      LISSOM_UNROLL
      for (int i = 0; i < word_values; ++i)
        store(target + i * panel_width + j, (value_of(words, i) - zero_point) * scale);
    }
  }
}

void dequantize(float* target, const WeightOnlyPanelGemm& gemm, int64_t first, int64_t end) {
  const WeightOnlyFormat& format = gemm.format;
  (format.codebook    ? dequantize_words<4, true>
   : format.bits == 2 ? dequantize_words<2>
   : format.bits == 4 ? dequantize_words<4>
                      : dequantize_words<8>)(target, gemm, first, end);
}

}  // namespace

const MicroKernel& blockwise_gemv() {
  static constexpr WeightOnlyMicroKernel kernel = {
      weight_only_gemm::describe_gemv("blockwise_gemv", Isa::LISSOM_ISA, tile_of(1)), nullptr, nullptr,
      multiply_floats};
  return kernel;
}

const MicroKernel& blockwise_dequantizing() {
  static constexpr WeightOnlyMicroKernel kernel = {
      weight_only_gemm::describe_dequantizing("blockwise_dequantizing", Isa::LISSOM_ISA,
                                              float_tiles::float_tile),
      nullptr,
      nullptr,
      nullptr,
      dequantize,
      write};
  return kernel;
}

}  // namespace lissom::LISSOM_ISA
