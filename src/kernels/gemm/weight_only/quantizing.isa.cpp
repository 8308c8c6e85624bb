// The micro-kernels for activations in 8 bits. Shifting and masking a word gives one value from each of its
// bytes: a plane.

#include "kernels/gemm/weight_only/activation_parts.h"
#include "kernels/gemm/weight_only/panel.h"
#include "kernels/simd/byte_matrices.h"
#include "kernels/simd/dispatch.h"

namespace lissom::LISSOM_ISA {
namespace {

using namespace blockwise;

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

}  // namespace lissom::LISSOM_ISA
