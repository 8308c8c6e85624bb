#include "kernels/gemm/weight_only/microkernel.h"

#include "kernels/gemm/float/tile.h"
#include "kernels/simd/byte_dots.h"
#include "kernels/simd/dispatch.h"

namespace lissom::LISSOM_ISA {
namespace {

constexpr int cache_line = 64;
constexpr int prefetch_distance = 4096;

LISSOM_INLINE void prefetch_row(const void* row) {
  LISSOM_UNROLL
  for (int i = 0; i < 4 * panel_width; i += cache_line)
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(row) + prefetch_distance + i));
}

void write(const WeightOnlyPanelGemm& gemm, const float* sums, int64_t first_row, int64_t rows) {
  const int64_t columns = gemm.columns, stride = gemm.out_stride;
  for (int64_t j = 0; j < columns; j += lanes) {
    const Floats bias = gemm.bias ? load_up_to(gemm.bias + j, columns - j) : Floats{};
    float* out = gemm.out + first_row * stride + j;
    for (int64_t r = 0; r < rows; ++r)
      store_up_to(out + r * stride, load(sums + r * panel_width + j) + bias, columns - j);
  }
}

// Activations in 8 bits. Shifting and masking a word gives one value from each of its bytes: a plane.

/// Brings together the activations that meet one plane.
void order_by_planes(uint8_t* quantized, int64_t count, int bits) {
  using Sixteen = uint8_t __attribute__((vector_size(16)));
  for (int64_t k = 0; k < count && bits < 8; k += 16) {
    Sixteen x;
    __builtin_memcpy(&x, quantized + k, 16);
    x = bits == 4 ? __builtin_shufflevector(x, x, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15)
                  : __builtin_shufflevector(x, x, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    __builtin_memcpy(quantized + k, &x, 16);
  }
}

void quantize_row(uint8_t* quantized, ActivationBlock* blocks, const float* row,
                  const WeightOnlyFormat& format) {
  const int64_t size = format.block_size, count = format.blocks;
  const int32_t middle = 1 << (format.bits - 1);
  for (int64_t block = 0; block < count; ++block) {
    const float* values = row + block * size;
    // As integers, magnitudes keep their order, and NaN is the largest. It then spreads through the scale.
    const auto larger = [](Floats a, Floats b) {
      return from_bits(bits_of(a) > bits_of(b) ? bits_of(a) : bits_of(b));
    };
    Floats magnitudes{};
    for (int64_t k = 0; k < size; k += lanes) magnitudes = larger(magnitudes, abs(load(values + k)));
    const float largest = reduce_lanes(magnitudes, larger);
    const float inverse = largest > 0x1p-120f ? 127 / largest : 0;
    Floats sums{};
    for (int64_t k = 0; k < size; k += lanes) {
      const Ints rounded = quantize_lanes(load(values + k) * inverse, Floats{}, -128);
      store_bytes(quantized + block * size + k, rounded, lanes);
      sums += to_floats(rounded);
    }
    const float sum = reduce_sum(sums);
    blocks[block] = {largest / 127, -middle * static_cast<int32_t>(sum), sum};
  }
  order_by_planes(quantized, count * size, format.bits);
}

/// How the products of planes and activations are summed. `in_shorts` needs values of 4 bits or fewer.
enum class Summing { native, in_shorts, widened };

/// NEON's instruction takes signed bytes, so whole bytes lose their middle value before the product.
constexpr bool is_centred(Summing summing, int bits) {
  return summing == Summing::native && native_dots_are_signed && bits == 8;
}

LISSOM_INLINE Bits plane_of(Bits words, int shift, int bits) {
#if LISSOM_NEON
  const Bits shifted = reinterpret_cast<Bits>(reinterpret_cast<Bytes>(words) >> shift);
  if (__builtin_constant_p(shift + bits) && shift + bits == 8) return shifted;
#else
  const Bits shifted = words >> shift;
#endif
  return shifted & ((1u << bits) - 1) * 0x01010101;
}

void split_planes(uint32_t* planes, const WeightOnlyPanelGemm& gemm, bool centres) {
  const int bits = gemm.format.bits;
  const Bits flip = sign_flip(centres);
  const uint32_t* quantized = gemm.panel.quantized;
  for (int64_t word = gemm.format.blocks * gemm.format.block_size * bits / 32; word > 0;
       --word, quantized += panel_width) {
    prefetch_row(quantized);
    for (int shift = 0; shift < 8; shift += bits, planes += panel_width) {
      for_tile<1>([&](int, int v) {
        store_bits(planes + v * lanes, plane_of(load_bits(quantized + v * lanes), shift, bits) ^ flip);
      });
    }
  }
}

/// Stands for the bits of values that have been split already, so that each word is a plane.
constexpr int split = 0;

/// Adds the products of `count` activations of each row, and moves on past them and their quantised values.
template <Summing summing, int bits, int rows>
LISSOM_INLINE void add_products(Bits (&sums)[rows][panel_vectors], const uint32_t*& quantized,
                                const uint8_t*& a, int64_t stride, int64_t count) {
  const uint8_t* const end = a + count;
#if LISSOM_NEON
  if constexpr (bits == split && summing == Summing::native) {
    do {
      Bits values[rows];
      for_tile<rows, 1>([&](int r, int) { values[r] = load_bits(a + r * stride); });
      add_dots_by_lanes(sums, values, quantized);
      quantized += 4 * panel_width;
    } while ((a += 16) < end);
    return;
  }
#endif
  do {
    if (bits != split) prefetch_row(quantized);
    constexpr int width = bits == split ? 8 : bits;
    LISSOM_UNROLL
    for (int shift = 0; shift < 8; shift += width) {
      Bits plane[panel_vectors];
      for_tile<1>([&](int, int v) {
        plane[v] =
            plane_of(load_bits(quantized + v * lanes), shift, width) ^ sign_flip(is_centred(summing, bits));
      });
      for_tile<rows>([&](int r, int v) {
        const Bits values = splat_quad(a + r * stride);
        Bits& sum = sums[r][v];
        if (summing == Summing::native) sum = add_native_dots(sum, plane[v], values);
        if (summing == Summing::widened) sum = add_widened_dots(sum, plane[v], values);
        if (summing == Summing::in_shorts) sum = add_as_shorts(sum, pair_sums(plane[v], values));
      });
      a += 4;
    }
    quantized += panel_width;
  } while (a < end);
}

template <Summing summing, int rows, int bits>
[[gnu::noinline, gnu::flatten]] void multiply_tile(float* __restrict totals, const WeightOnlyPanelGemm& gemm,
                                                   const uint32_t* quantized, const uint8_t* a,
                                                   const ActivationBlock* terms) {
  constexpr bool in_shorts = summing == Summing::in_shorts;
  const int64_t blocks = gemm.format.blocks, size = gemm.format.block_size;
  // Sixteen products of 15 and 128 still fit in 16 bits.
  const int64_t part_size = in_shorts ? lesser<int64_t>(size, 32) : size;
  const bool centred = is_centred(summing, gemm.format.bits);
  const float* scales = gemm.panel.scales;
  const float* zero_points = gemm.panel.zero_points;
  for_tile<rows>([&](int r, int v) { store(totals + r * panel_width + v * lanes, Floats{}); });
  for (int64_t block = 0; block < blocks; ++block, ++terms, scales += panel_width) {
    if (bits != split) prefetch_row(scales);
    int64_t done = 0;
    do {
      const auto start = [&](int r) {
        return centred || done > 0 ? Bits{} : splat_quad(&terms[r * blocks].start);
      };
      Bits sums[rows][panel_vectors];
      for_tile<rows>([&](int r, int v) { sums[r][v] = in_shorts ? Bits{} : start(r); });
      add_products<summing, bits>(sums, quantized, a, blocks * size, part_size);
      for_tile<rows>([&](int r, int v) {
        const Bits sum = in_shorts ? add_shorts(start(r), reinterpret_cast<Shorts>(sums[r][v])) : sums[r][v];
        float* total = totals + r * panel_width + v * lanes;
        const Floats scale = load(scales + v * lanes) * terms[r * blocks].scale;
        store(total, fma(to_floats(as_signed(sum)), scale, load(total)));
      });
    } while (in_shorts && (done += part_size) < size);
    if (!zero_points) continue;
    for (int v = 0; v < panel_width; v += lanes, zero_points += lanes) {
      const Floats offset = load(zero_points) * load(scales + v);
      for (int r = 0; r < rows; ++r) {
        float* total = totals + r * panel_width + v;
        store(total, fma(offset, splat(-terms[r * blocks].sum * terms[r * blocks].scale), load(total)));
      }
    }
  }
}

/// The most rows whose sums stay in registers, with GCC too.
constexpr int tile_rows(Summing summing) {
  const bool is_quick = summing == Summing::native || (summing == Summing::in_shorts && has_pair_sums);
  return is_quick ? 6 : LISSOM_NEON ? 3 : 4;
}

template <Summing summing, int bits>
void multiply_with(const WeightOnlyPanelGemm& gemm, const uint8_t* a, const ActivationBlock* terms,
                   uint32_t* split_space) {
  constexpr int tallest = tile_rows(summing);
  constexpr int low = bits == 2 ? 1 : (tallest + 1) / 2;
  constexpr bool are_planes = bits == 8 && !is_centred(summing, bits);
  if (split_space && !are_planes) split_planes(split_space, gemm, is_centred(summing, bits));
  const uint32_t* planes = are_planes ? gemm.panel.quantized : split_space;
  const int64_t blocks = gemm.format.blocks;
  for (int64_t row = 0; row < gemm.rows;) {
    const int64_t rest = gemm.rows - row;
    const int rows = planes && rest >= tallest ? tallest : rest >= low ? low : 1;
    const auto multiply = rows == tallest ? multiply_tile<summing, tallest, split>
                          : rows == low   ? multiply_tile<summing, low, bits>
                                          : multiply_tile<summing, 1, bits>;
    alignas(cache_line) float totals[tallest * panel_width];
    multiply(totals, gemm, rows == tallest ? planes : gemm.panel.quantized,
             a + row * blocks * gemm.format.block_size, terms + row * blocks);
    write(gemm, totals, row, rows);
    row += rows;
  }
}

/// Values of 8 bits are summed by `wide`, and others by `narrow`.
template <Summing narrow, Summing wide>
void multiply_quantized(const WeightOnlyPanelGemm& gemm, const uint8_t* a, const ActivationBlock* terms,
                        uint32_t* split_space) {
  const int bits = gemm.format.bits;
  (bits == 2   ? multiply_with<narrow, 2>
   : bits == 4 ? multiply_with<narrow, 4>
               : multiply_with<wide, 8>)(gemm, a, terms, split_space);
}

// Activations in f32.

/// Gives what quantised values stand for before they are scaled: their distance from the middle value, or if
/// `listed` their entries in the codebook.
template <int bits, bool listed>
class Decoder {
 public:
  explicit LISSOM_INLINE Decoder(const WeightOnlyFormat& format) {
    for_tile<1, 16 / lanes>([&](int, int v) {
      table_[v] = listed ? load(format.codebook + v * lanes) : centred(lane_indices() + v * lanes);
    });
  }

  /// Value number `i` of each word.
  LISSOM_INLINE Floats operator()(Bits words, int i) const {
    const Ints quantized =
        as_signed(words >> (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? (i * bits) ^ 24 : i * bits));
    if (!listed && (bits > 4 || !LISSOM_AVX512)) return centred(quantized);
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
  static LISSOM_INLINE Floats centred(Ints quantized) {
    return to_floats((quantized & ((1 << bits) - 1)) - (1 << (bits - 1)));
  }

  Floats table_[16 / lanes];
};

template <int bits, bool listed = false>
[[gnu::noinline, gnu::flatten]] void multiply_row(float* result, const WeightOnlyPanelGemm& gemm,
                                                  const float* a) {
  const Decoder<bits, listed> value_of(gemm.format);
  constexpr int word_values = 32 / bits, chains = 4 / panel_vectors;
  const int64_t size = gemm.format.block_size;
  const uint32_t* quantized = gemm.panel.quantized;
  const float* scales = gemm.panel.scales;
  const float* zero_points = gemm.panel.zero_points;
  Floats totals[panel_vectors] = {};
  for (int64_t block = gemm.format.blocks; block > 0; --block, scales += panel_width) {
    Floats sums[chains][panel_vectors] = {};
    if (zero_points) {
      Floats all{};
      for (int64_t k = 0; k < size; k += lanes) all += load(a + k);
      const float sum = reduce_sum(all);
      for_tile<1>([&](int, int v) { sums[0][v] = load(zero_points + v * lanes) * -sum; });
      zero_points += panel_width;
    }
    prefetch_row(scales);
    for (const float* end = a + size; a < end; a += word_values, quantized += panel_width) {
      prefetch_row(quantized);
      LISSOM_UNROLL
      for (int i = 0; i < word_values; ++i) {
        for_tile<1>([&](int, int v) {
          Floats& sum = sums[i % chains][v];
          sum = fma(value_of(load_bits(quantized + v * lanes), i), splat(a[i]), sum);
        });
      }
    }
    for_tile<chains>(
        [&](int chain, int v) { totals[v] = fma(sums[chain][v], load(scales + v * lanes), totals[v]); });
  }
  for_tile<1>([&](int, int v) { store(result + v * lanes, totals[v]); });
}

void multiply_floats(const WeightOnlyPanelGemm& gemm, const float* a) {
  const WeightOnlyFormat& format = gemm.format;
  const auto multiply = format.codebook    ? multiply_row<4, true>
                        : format.bits == 2 ? multiply_row<2>
                        : format.bits == 4 ? multiply_row<4>
                                           : multiply_row<8>;
  for (int64_t row = 0; row < gemm.rows; ++row) {
    float totals[panel_width];
    multiply(totals, gemm, a + row * format.blocks * format.block_size);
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
  const uint32_t* quantized = panel.quantized + first / word_values * panel_width;
  for (int64_t k = first; k < end;
       k += word_values, quantized += panel_width, target += word_values * panel_width) {
    prefetch_row(quantized);
    for (int j = 0; j < panel_width; j += lanes) {
      const int64_t at = (k >> block_shift) * panel_width + j;
      const Floats scale = load(panel.scales + at),
                   zero_point = panel.zero_points ? load(panel.zero_points + at) : Floats{};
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

constexpr TileShape tile_of(int rows) { return {rows, panel_width, lanes}; }

}  // namespace

#if LISSOM_AVX2 || LISSOM_AVX512 || LISSOM_NEON
const MicroKernel& blockwise_int8_dot() {
  static constexpr WeightOnlyMicroKernel kernel = {
      weight_only_gemm::describe_quantizing("blockwise_int8_dot", Isa::LISSOM_ISA, native_dot_feature,
                                            tile_of(tile_rows(Summing::native))),
      quantize_row, multiply_quantized<Summing::native, Summing::native>};
  return kernel;
}
#endif

const MicroKernel& blockwise_int8_pairs() {
  static constexpr WeightOnlyMicroKernel kernel = {
      weight_only_gemm::describe_quantizing("blockwise_int8_pairs", Isa::LISSOM_ISA, CpuFeatures::none,
                                            tile_of(tile_rows(Summing::in_shorts))),
      quantize_row, multiply_quantized<Summing::in_shorts, Summing::widened>};
  return kernel;
}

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
