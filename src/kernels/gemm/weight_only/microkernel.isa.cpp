#include "kernels/gemm/weight_only/microkernel.h"

#include "kernels/gemm/float/tile.h"
#include "kernels/simd/byte_dots.h"
#include "kernels/simd/byte_matrices.h"
#include "kernels/simd/dispatch.h"
#include "kernels/simd/narrow_floats.h"
#include "kernels/simd/vector_math.h"

namespace lissom::LISSOM_ISA {
namespace {

constexpr int cache_line = 64;

LISSOM_INLINE const uint32_t* row_of_words(const WeightOnlyPanel& panel, uint64_t index) {
  return panel.quantized + static_cast<int64_t>(index % weight_streams) * panel.stream_words +
         index / weight_streams * panel_width;
}

LISSOM_INLINE void prefetch_row(const void* row) {
  constexpr int distance = 4096 / weight_streams;
  LISSOM_UNROLL
  for (int i = 0; i < 4 * panel_width; i += cache_line)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(row) + distance + i));
}

/// The scales or the zero points of one block of a panel.
struct BlockRow {
  LISSOM_INLINE_UNLESS_FALLBACK BlockRow(const std::byte* values, ElementType type, int64_t block) {
    const std::byte* const narrow = values + 2 * block * panel_width;
    if (type == ElementType::bf16) {
      for_tile<1>([&](int, int v) { vectors[v] = load_bf16(narrow + 2 * v * lanes); });
    } else if (type == ElementType::f16) {
      for_tile<1>([&](int, int v) { vectors[v] = load_f16(narrow + 2 * v * lanes); });
    } else {
      for_tile<1>([&](int, int v) { vectors[v] = load(values + 4 * (block * panel_width + v * lanes)); });
    }
  }

  LISSOM_INLINE void write(float* target) const {
    for_tile<1>([&](int, int v) { store(target + v * lanes, vectors[v]); });
  }

  Floats vectors[panel_vectors];
};

/// The same, written out in f32.
[[gnu::noinline]] void widen_block(float* target, const std::byte* values, ElementType type, int64_t block) {
  BlockRow(values, type, block).write(target);
}

LISSOM_INLINE void write(const WeightOnlyPanelGemm& gemm, const float* sums, int64_t first_row,
                         int64_t rows) {
  const int64_t columns = lesser<int64_t>(gemm.columns, panel_width), stride = gemm.out_stride;
  for (int64_t j = 0; j < columns; j += lanes) {
    const Floats bias = gemm.bias ? load_up_to(gemm.bias + j, columns - j) : Floats{};
    float* out = gemm.out + first_row * stride + j;
    for (int64_t r = 0; r < rows; ++r)
      store_up_to(out + r * stride, load(sums + r * panel_width + j) + bias, columns - j);
  }
}

// Activations in 8 bits. Shifting and masking a word gives one value from each of its bytes: a plane.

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
void quantize_row(ActivationPart* row, const float* values, const WeightOnlyFormat& format) {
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

/// Writes the panel's planes, and after them its scales in f32. Returns that panel.
WeightOnlyPanel unpack(uint32_t* planes, const WeightOnlyPanelGemm& gemm, bool centres) {
  const WeightOnlyFormat format = gemm.format;
  const WeightOnlyPanel panel = gemm.panel;
  const Bits flip = sign_flip(centres);
  uint32_t* next = planes;
  for (int64_t word = 0, words = format.blocks * format.block_size * format.bits / 32; word < words; ++word) {
    const uint32_t* const quantized = row_of_words(panel, word);
    prefetch_row(quantized);
    for (int shift = 0; shift < 8; shift += format.bits, next += panel_width) {
      for_tile<1>([&](int, int v) {
        store_bits(next + v * lanes, plane_of(load_bits(quantized + v * lanes), shift, format.bits) ^ flip);
      });
    }
  }
  auto* const scales = reinterpret_cast<float*>(next);
  for (int64_t block = 0; block < format.blocks; ++block)
    widen_block(scales + block * panel_width, panel.scales, format.scale_type, block);
  return {planes, 0, reinterpret_cast<std::byte*>(scales), nullptr};
}

/// Stands for the bits of a panel that has been unpacked, so that each word is a plane.
constexpr int unpacked = 0;

/// The same part of each row of a tile, which is one x86 address away from two pointers and a stride.
struct PartColumn {
  LISSOM_INLINE const ActivationPart& operator[](int row) const {
    return *reinterpret_cast<const ActivationPart*>((row < 3 ? first : fourth) + row % 3 * stride);
  }

  const std::byte *first, *fourth;
  int64_t stride;
};

template <int rows>
LISSOM_INLINE PartColumn column_at(const ActivationPart* part, int64_t stride) {
  const auto* first = reinterpret_cast<const std::byte*>(part);
  const std::byte* fourth = rows > 3 ? first + 3 * stride : nullptr;
#if LISSOM_AVX2 || LISSOM_AVX512
  // Otherwise GCC would compute, and spill, an offset for each use.
  if (rows > 3) __asm__("" : "+r"(first), "+r"(fourth), "+r"(stride));
#endif
  return {first, fourth, stride};
}

/// Walks down a panel, 16 values at a time.
template <int bits>
class PanelCursor {
 public:
  explicit LISSOM_INLINE PanelCursor(const WeightOnlyPanel& panel)
      : panel_(panel), first_(panel.quantized), step_(2 * panel.stream_words) {}

  LISSOM_INLINE const uint32_t* word(int index) const {
    return first_ + index * (bits == unpacked ? panel_width : panel_.stream_words);
  }
  LISSOM_INLINE void advance() {
    static_assert(weight_streams == 4);
    if (bits == unpacked) first_ += 4 * panel_width;
    if (bits == 8) first_ += panel_width;
    if (bits == 4) first_ += step_, step_ = panel_width - step_;
    if (bits == 2) first_ = row_of_words(panel_, ++count_);
  }

 private:
  WeightOnlyPanel panel_;
  const uint32_t* first_;
  int64_t step_;
  uint64_t count_ = 0;
};

/// Adds the products of the 16 bytes from `offset` on in each row's part. If `starts`, sums in shorts hold
/// nothing.
template <Summing summing, bool starts, int bits, int rows>
LISSOM_INLINE void add_products(Bits (&sums)[rows][panel_vectors], const PanelCursor<bits>& b,
                                const PartColumn& a, int64_t offset) {
  constexpr int width = bits == unpacked ? 8 : bits, planes = 8 / width;
#if LISSOM_NEON
  if constexpr (summing == Summing::native) {
    Bits values[rows];
    for_tile<rows, 1>([&](int r, int) { values[r] = load_bits(a[r].bytes + offset); });
    return add_dots_by_lanes(sums, values, [&](int quad, int v) {
      if (bits != unpacked && quad % planes == 0 && v == 0) prefetch_row(b.word(quad / planes));
      return plane_of(load_bits(b.word(quad / planes) + v * lanes), quad % planes * width, width) ^
             sign_flip(is_centred(summing, bits));
    });
  }
#endif
  LISSOM_UNROLL
  for (int quad = 0; quad < 4; ++quad) {
    const uint32_t* const quantized = b.word(quad / planes);
    if (bits != unpacked && quad % planes == 0) prefetch_row(quantized);
    Bits plane[panel_vectors];
    for_tile<1>([&](int, int v) {
      plane[v] = plane_of(load_bits(quantized + v * lanes), quad % planes * width, width) ^
                 sign_flip(is_centred(summing, bits));
    });
    for_tile<rows>([&](int r, int v) {
      const Bits values = splat_quad(a[r].bytes + offset + 4 * quad);
      Bits& sum = sums[r][v];
      if (summing == Summing::native) sum = add_native_dots(sum, plane[v], values);
      if (summing == Summing::widened) sum = add_widened_dots(sum, plane[v], values);
      if (summing == Summing::in_shorts)
        sum = starts && quad == 0 ? first_pair_sums(plane[v], values) : add_pair_sums(sum, plane[v], values);
    });
  }
}

template <Summing summing, int rows, int bits>
[[gnu::noinline, gnu::flatten]] void multiply_tile(float* __restrict totals, const WeightOnlyFormat& format,
                                                   const WeightOnlyPanel& given,
                                                   const ActivationPart* first) {
  const WeightOnlyPanel panel = given;
  const int64_t size = format.block_size, parts = parts_in_block(format), count = format.blocks * parts;
  const int block_shift = __builtin_ctzll(static_cast<uint64_t>(parts));
  const ElementType scale_type = bits == unpacked ? ElementType::f32 : format.scale_type;
  const auto add_to = [&](int r, int v, Floats x, Floats y) {
    float* const total = totals + r * panel_width + v * lanes;
    store(total, fma(x, y, load(total)));
  };
  for_tile<rows>([&](int r, int v) { store(totals + r * panel_width + v * lanes, Floats{}); });
  const int64_t stride = count * int64_t{sizeof(ActivationPart)};
  PanelCursor<bits> b(panel);
  for (int64_t part = 0; part < count; ++part) {
    Bits sums[rows][panel_vectors];
    PartColumn a = column_at<rows>(first + part, stride);
    if constexpr (summing == Summing::in_shorts) {
      add_products<summing, true>(sums, b, a, 0);
      b.advance();
      if (__builtin_expect(size > 16, true)) {
        add_products<summing, false>(sums, b, a, 16);
        b.advance();
      }
      const BlockRow scales(panel.scales, scale_type, part >> block_shift);
      for_tile<rows>([&](int r, int v) {
        const Floats sum = to_floats(pair_totals(sums[r][v]));
        add_to(r, v, fma(sum, splat(a[r].scale), splat(a[r].offset)), scales.vectors[v]);
      });
    } else {
      const bool centred = is_centred(summing, format.bits);
      for_tile<rows>([&](int r, int v) { sums[r][v] = centred ? Bits{} : splat_quad(&a[r].start); });
      for (int64_t done = 0;;) {
        add_products<summing, false>(sums, b, a, done & 16);
        b.advance();
        if ((done += 16) == size) break;
        part += (done & 16) == 0;
        a = column_at<rows>(first + part, stride);
      }
      const BlockRow scales(panel.scales, scale_type, part >> block_shift);
      for_tile<rows>([&](int r, int v) {
        add_to(r, v, to_floats(as_signed(sums[r][v])), scales.vectors[v] * a[r].scale);
      });
    }
  }
}

/// Takes from the totals of some rows what the zero points have added to them.
void subtract_zero_points(float* totals, int rows, const WeightOnlyFormat& format,
                          const WeightOnlyPanel& panel, const ActivationPart* a) {
  const int64_t parts = parts_in_block(format);
  const float factor = -1 / offset_factor(format);
  for (int64_t block = 0; block < format.blocks; ++block) {
    const BlockRow scales(panel.scales, format.scale_type, block);
    BlockRow shifts(panel.zero_points, format.zero_point_type, block);
    for_tile<1>([&](int, int v) { shifts.vectors[v] *= scales.vectors[v] * factor; });
    for (int r = 0; r < rows; ++r) {
      const Floats offset = splat(a[(r * format.blocks + block) * parts].offset);
      for_tile<1>([&](int, int v) {
        float* const total = totals + r * panel_width + v * lanes;
        store(total, fma(shifts.vectors[v], offset, load(total)));
      });
    }
  }
}

/// The most rows whose sums stay in registers, with GCC too.
constexpr int tile_rows(Summing summing) {
  const bool is_quick = summing == Summing::native || (summing == Summing::in_shorts && has_pair_sums);
  return is_quick ? 6 : LISSOM_NEON ? 3 : 4;
}

/// The tiles of one way of summing and one width of weights. Only the tallest needs the panel unpacked.
struct Tiles {
  using Multiply = void (*)(float*, const WeightOnlyFormat&, const WeightOnlyPanel&, const ActivationPart*);

  template <Summing summing, int bits>
  static consteval Tiles of() {
    constexpr int tallest = tile_rows(summing), low = bits == 2 || LISSOM_FALLBACK ? 1 : (tallest + 1) / 2;
    return {{tallest, low, 1},
            is_centred(summing, bits),
            {multiply_tile<summing, tallest, unpacked>, multiply_tile<summing, low, bits>,
             multiply_tile<summing, 1, bits>}};
  }

  LISSOM_INLINE WeightOnlyPanel unpack_panel(uint32_t* planes, const WeightOnlyPanelGemm& gemm) const {
    return unpack(planes, gemm, centres);
  }

  static constexpr int count = 3;
  int rows[count];
  bool centres;
  Multiply multiply[count];
};

template <class TileSet>
LISSOM_INLINE void multiply_panel(const TileSet& tiles, const WeightOnlyPanelGemm& gemm,
                                  const ActivationPart* a, uint32_t* planes) {
  WeightOnlyPanel wide{};
  if (planes) wide = tiles.unpack_panel(planes, gemm);
  const int64_t stride = gemm.format.blocks * parts_in_block(gemm.format);
  int64_t row = 0;
  for (int i = planes ? 0 : 1; i < TileSet::count; ++i) {
    for (const int rows = tiles.rows[i]; row + rows <= gemm.rows; row += rows, a += rows * stride) {
      // A store that waits for its line would hold up those to the next tile's totals.
      for (int r = 0; r < rows; ++r) {
        for (int j = 0; j < panel_width && j < gemm.columns; j += cache_line / 4)
          __builtin_prefetch(gemm.out + (row + r) * gemm.out_stride + j, 1);
      }
      alignas(cache_line) float totals[weight_only_gemm::row_unit * panel_width];
      tiles.multiply[i](totals, gemm.format, i == 0 ? wide : gemm.panel, a);
      if (gemm.panel.zero_points) subtract_zero_points(totals, rows, gemm.format, gemm.panel, a);
      write(gemm, totals, row, rows);
    }
  }
}

template <class TileSet>
void multiply_panels(const TileSet& tiles, WeightOnlyPanelGemm gemm, const ActivationPart* a,
                     uint32_t* planes) {
  const WeightOnlyFormat& format = gemm.format;
  const int64_t words =
      (format.blocks * format.block_size * format.bits / 32 + weight_streams - 1) / weight_streams;
  const auto values_bytes = [&](ElementType type) {
    return format.blocks * panel_width * (type == ElementType::f32 ? 4 : 2);
  };
  for (;;) {
    multiply_panel(tiles, gemm, a, planes);
    if ((gemm.columns -= panel_width) <= 0) return;
    gemm.panel.quantized += words * panel_width;
    gemm.panel.scales += values_bytes(format.scale_type);
    if (gemm.panel.zero_points) gemm.panel.zero_points += values_bytes(format.zero_point_type);
    if (gemm.bias) gemm.bias += panel_width;
    gemm.out += panel_width;
  }
}

/// Values of 8 bits are summed by `wide`, and others by `narrow`.
template <Summing narrow, Summing wide>
void multiply_quantized(const WeightOnlyPanelGemm& gemm, const ActivationPart* a, uint32_t* planes) {
  static constexpr Tiles by_bits[] = {Tiles::of<narrow, 2>(), Tiles::of<narrow, 4>(), Tiles::of<wide, 8>()};
  multiply_panels(by_bits[gemm.format.bits / 4], gemm, a, planes);
}

#if LISSOM_NEON

// The same with i8mm, which gives the same bits.

/// Calls `use(s, first, second)` with the two octets that the cursor's 16 values make for each square.
template <int bits, class Use>
LISSOM_INLINE void for_octets(const PanelCursor<bits>& b, Use use) {
  for_tile<bits / 2, 1>([&](int index, int) { prefetch_row(b.word(index)); });
  for_tile<panel_vectors, 2>([&](int v, int half) {
    const auto word = [&](int index) { return load_bits(b.word(index) + v * lanes); };
    if constexpr (bits == 8) {
      use(2 * v + half, join_quads(word(0), word(1), half) ^ sign_flip(true),
          join_quads(word(2), word(3), half) ^ sign_flip(true));
    } else {
      const Bits words = join_quads(word(0), bits == 4 ? word(1) : word(0) >> 2, half);
      use(2 * v + half, plane_of(words, 0, bits), plane_of(words, 4, bits));
    }
  });
}

/// Pairs 16 bytes of two rows to meet those octets, which at 4 bits hold the same plane of two words.
LISSOM_INLINE Bits pair_rows(Bits upper, Bits lower, int half, int bits) {
  if (bits != 4) return join_halves(upper, lower, half);
  return half == 0 ? __builtin_shufflevector(upper, lower, 0, 2, 4, 6)
                   : __builtin_shufflevector(upper, lower, 1, 3, 5, 7);
}

/// Like `unpack`, but writes rows of octets, which have lost their middle value.
template <int bits>
[[gnu::flatten]] WeightOnlyPanel unpack_octets(uint32_t* octets, const WeightOnlyPanelGemm& gemm) {
  const WeightOnlyFormat format = gemm.format;
  PanelCursor<bits> b(gemm.panel);
  uint32_t* next = octets;
  for (int64_t k = 0; k < format.blocks * format.block_size; k += 16, b.advance(), next += 4 * panel_width) {
    for_tile<bits / 2, 1>([&](int index, int) { prefetch_row(b.word(index)); });
    for_tile<2>([&](int octet, int v) {
      const auto plane = [&](int quad) {
        const Bits words = load_bits(b.word(quad * bits / 8) + v * lanes);
        const auto values = reinterpret_cast<Bytes>(plane_of(words, quad * bits % 8, bits));
        return reinterpret_cast<Bits>(values - uint8_t{1 << (bits - 1)});
      };
      const Bits first = plane(2 * octet), second = plane(2 * octet + 1);
      for_tile<2, 1>([&](int half, int) {
        store_bits(next + 2 * octet * panel_width + (2 * v + half) * lanes, join_quads(first, second, half));
      });
    });
  }
  auto* const scales = reinterpret_cast<float*>(next);
  for (int64_t block = 0; block < format.blocks; ++block)
    widen_block(scales + block * panel_width, gemm.panel.scales, format.scale_type, block);
  return {octets, 0, reinterpret_cast<std::byte*>(scales), nullptr};
}

template <int bits, int pairs>
LISSOM_INLINE void add_square_products(Bits (&sums)[pairs][2 * panel_vectors], const PanelCursor<bits>& b,
                                       const PartColumn& a, int64_t offset) {
  const auto row = [&](int r) { return load_bits(a[r].bytes + offset); };
  if constexpr (bits == unpacked) {
    add_squares_twice(sums, row, b.word(0));
  } else {
    Bits values[pairs][2];
    for_tile<pairs, 2>(
        [&](int p, int half) { values[p][half] = pair_rows(row(2 * p), row(2 * p + 1), half, bits); });
    for_octets(b, [&](int s, Bits first, Bits second) {
      for_tile<2, pairs>([&](int half, int p) {
        sums[p][s] = add_square(sums[p][s], values[p][half], half == 0 ? first : second);
      });
    });
  }
}

/// The end of a part, whose second and third lanes are its scale and its start.
LISSOM_INLINE Bits tail_of(const ActivationPart& part) {
  constexpr size_t first = sizeof part - vector_bytes;
  static_assert(offsetof(ActivationPart, scale) == first + 4 && offsetof(ActivationPart, start) == first + 8);
  return load_bits(reinterpret_cast<const std::byte*>(&part) + first);
}

LISSOM_INLINE Floats square_of_scales(const ActivationPart& upper, const ActivationPart& lower) {
  const Bits both = join_quads(tail_of(upper), tail_of(lower), 0);
  return reinterpret_cast<Floats>(join_quads(both, both, 1));
}

LISSOM_INLINE Bits square_of_starts(const ActivationPart& upper, const ActivationPart& lower) {
  const Bits both = join_quads(tail_of(upper), tail_of(lower), 1);
  return join_quads(both, both, 0);
}

/// The totals lie in squares until the end.
template <int rows, int bits>
[[gnu::noinline, gnu::flatten]] void multiply_squares(float* __restrict totals,
                                                      const WeightOnlyFormat& format,
                                                      const WeightOnlyPanel& given,
                                                      const ActivationPart* first) {
  constexpr int pairs = rows / 2, squares = 2 * panel_vectors;
  const WeightOnlyPanel panel = given;
  const int64_t size = format.block_size, parts = parts_in_block(format);
  const int64_t stride = format.blocks * parts * int64_t{sizeof(ActivationPart)};
  const ElementType scale_type = bits == unpacked ? ElementType::f32 : format.scale_type;
  const auto total = [&](int p, int s) { return totals + (p * squares + s) * lanes; };
  for_tile<pairs, squares>([&](int p, int s) { store(total(p, s), Floats{}); });
  PanelCursor<bits> b(panel);
  for (int64_t block = 0; block < format.blocks; ++block, ++first) {
    PartColumn a = column_at<rows>(first, stride);
    Bits sums[pairs][squares];
    for_tile<pairs, 1>([&](int p, int) {
      const Bits starts = bits == unpacked || bits == 8 ? Bits{} : square_of_starts(a[2 * p], a[2 * p + 1]);
      for_tile<squares, 1>([&](int s, int) { sums[p][s] = starts; });
    });
    for (int64_t done = 0;;) {
      add_square_products(sums, b, a, done & 16);
      b.advance();
      if ((done += 16) == size) break;
      first += (done & 16) == 0;
      a = column_at<rows>(first, stride);
    }
    const BlockRow scales(panel.scales, scale_type, block);
    Floats row_scales[pairs];
    for_tile<pairs, 1>([&](int p, int) { row_scales[p] = square_of_scales(a[2 * p], a[2 * p + 1]); });
    for_tile<squares, pairs>([&](int s, int p) {
      const Floats scale = join_halves(scales.vectors[s / 2], scales.vectors[s / 2], s % 2) * row_scales[p];
      store(total(p, s), fma(to_floats(as_signed(sums[p][s])), scale, load(total(p, s))));
    });
  }
  for (int p = 0; p < pairs; ++p) {
    Floats two_rows[2][panel_vectors];
    for_tile<2>([&](int r, int v) {
      two_rows[r][v] = join_halves(load(total(p, 2 * v)), load(total(p, 2 * v + 1)), r);
    });
    for_tile<2>([&](int r, int v) { store(total(p, r * panel_vectors + v), two_rows[r][v]); });
  }
}

/// Like `Tiles`. An odd number of rows is left to the dot products.
struct SquareTiles {
  template <int bits>
  static consteval SquareTiles of() {
    return {
        unpack_octets<bits>,
        {multiply_squares<6, unpacked>, multiply_squares<4, bits>, multiply_tile<Summing::native, 3, bits>,
         multiply_squares<2, bits>, multiply_tile<Summing::native, 1, bits>}};
  }

  static constexpr int count = 5, rows[count] = {6, 4, 3, 2, 1};
  WeightOnlyPanel (*unpack_panel)(uint32_t*, const WeightOnlyPanelGemm&);
  Tiles::Multiply multiply[count];
};

void multiply_in_squares(const WeightOnlyPanelGemm& gemm, const ActivationPart* a, uint32_t* octets) {
  static constexpr SquareTiles by_bits[] = {SquareTiles::of<2>(), SquareTiles::of<4>(), SquareTiles::of<8>()};
  multiply_panels(by_bits[gemm.format.bits / 4], gemm, a, octets);
}

#endif

// Activations in f32.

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

constexpr TileShape tile_of(int rows) { return {rows, panel_width, lanes}; }

}  // namespace

#if LISSOM_NEON
const MicroKernel& blockwise_int8_i8mm() {
  static constexpr WeightOnlyMicroKernel kernel = {
      weight_only_gemm::describe_pairing("blockwise_int8_i8mm", Isa::LISSOM_ISA, byte_matrix_features,
                                         tile_of(SquareTiles::rows[0])),
      quantize_row, multiply_in_squares};
  return kernel;
}
#endif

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
