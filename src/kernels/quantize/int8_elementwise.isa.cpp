#include "kernels/quantize/int8_elementwise.h"

#include "kernels/simd/byte_dots.h"
#include "kernels/simd/dispatch.h"

namespace lissom::LISSOM_ISA {
namespace {

/// Replaces each byte of a vector by its entry in a table of 256.
class Table {
 public:
  /// Does nothing if the entries are null.
  explicit LISSOM_INLINE Table(const uint8_t* entries) : entries_(entries) {
#if LISSOM_AVX2
    // A shuffle serves 16 entries, and gives 0 for a negative index. So an index meets all rows of its half
    // up to its own, and XOR leaves only that one if each holds its difference from the one before.
    for (int i = 0; entries && i < 16; ++i) {
      const auto row = [&](int k) {
        return _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(entries) + k));
      };
      rows_[i] = i % 8 ? row(i) ^ row(i - 1) : row(i);
    }
#endif
  }

  explicit LISSOM_INLINE operator bool() const { return entries_ != nullptr; }

  LISSOM_INLINE Bits operator()(Bits quantized) const {
#if LISSOM_AVX512
    // Permutes of 16 bits need no further extension. Each finds the pair of entries that holds the wanted
    // one.
    const auto part = [&](int i) { return _mm512_loadu_si512(entries_ + 64 * i); };
    const auto pairs = [&](UnsignedShorts index) {
      const auto at = reinterpret_cast<__m512i>(index >> 1);
      const __m512i low = _mm512_permutex2var_epi16(part(0), at, part(1));
      const __m512i high = _mm512_permutex2var_epi16(part(2), at, part(3));
      return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(at, _mm512_set1_epi16(64)), low, high);
    };
    const auto index = reinterpret_cast<UnsignedShorts>(quantized);
    const auto has_bit = [&](int16_t bit) {
      return _mm512_test_epi16_mask(reinterpret_cast<__m512i>(index), _mm512_set1_epi16(bit));
    };
    const __m512i even = pairs(index), odd = pairs(index >> 8);
    const __m512i low = _mm512_mask_srli_epi16(even, has_bit(1), even, 8);
    const __m512i high = _mm512_mask_mov_epi16(_mm512_slli_epi16(odd, 8), has_bit(256), odd);
    return reinterpret_cast<Bits>(_mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa, low, high));
#elif LISSOM_AVX2
    auto index = reinterpret_cast<__m256i>(quantized & 0x7f7f7f7f);
    __m256i low{}, high{};
    LISSOM_UNROLL
    for (int i = 0; i < 8; ++i) {
      low = low ^ _mm256_shuffle_epi8(rows_[i], index);
      high = high ^ _mm256_shuffle_epi8(rows_[8 + i], index);
      index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
      __asm__("" : "+x"(low), "+x"(high), "+x"(index));  // or the compiler would hold all rows at once
    }
    return reinterpret_cast<Bits>(_mm256_blendv_epi8(low, high, reinterpret_cast<__m256i>(quantized)));
#elif LISSOM_NEON
    auto index = reinterpret_cast<Bytes>(quantized);
    Bytes found{};
    LISSOM_UNROLL
    for (int i = 0; i < 4; ++i, index -= 64) found |= vqtbl4q_u8(vld1q_u8_x4(entries_ + 64 * i), index);
    return reinterpret_cast<Bits>(found);
#else
    auto bytes = reinterpret_cast<Bytes>(quantized);
    for (int i = 0; i < vector_bytes; ++i) bytes[i] = entries_[bytes[i]];
    return reinterpret_cast<Bits>(bytes);
#endif
  }

 private:
  const uint8_t* entries_;
#if LISSOM_AVX2
  __m256i rows_[16];
#endif
};

/// Four vectors of sums make one of quantised values: `vectors` from each of several rows. If `whole`, all
/// lanes count.
template <int vectors, bool whole, bool adds>
[[gnu::noinline, gnu::flatten]] void requantize_rows(const Int8Tile& given) {
  constexpr int group = 4 / vectors, piece = vectors * lanes;
  const Int8Tile tile = given;  // which no store can change
  const Requantization& requantization = tile.epilogue->requantization;
  const Encoder first(requantization.product), last(adds ? requantization.sum : requantization.product);
  const Table table(requantization.table);
  const Floats own_scale = splat(requantization.product.scale / requantization.sum.scale);
  const Floats other_scale = splat(requantization.residual.scale / requantization.sum.scale);
  const Floats offset = other_scale * static_cast<float>(-requantization.residual.zero_point);
  const int32_t other_flip = requantization.residual.is_signed ? 128 : 0;
  const int64_t columns = whole ? piece : tile.columns;
  Floats scales[vectors], biases[vectors];
  for_tile<1, vectors>([&](int, int v) {
    scales[v] = load(tile.terms->scales + v * lanes);
    biases[v] = load(tile.terms->biases + v * lanes);
  });

  for (int64_t row = 0; row < tile.rows; row += group) {
    // A short last group repeats its last row.
    const auto row_at = [&](int r) { return r == 0 ? row : lesser(row + r, tile.rows - 1); };
    Floats x[4] = {};
    for_tile<group, vectors>([&](int r, int v) {
      const Floats sums = to_floats(as_signed(load_bits(tile.sums + row_at(r) * panel_width + v * lanes)));
      x[r * vectors + v] = fma(sums, scales[v], biases[v]);
    });
    if constexpr (adds) {
      for_tile<group, vectors>([&](int r, int v) {
        const auto* other = static_cast<const uint8_t*>(tile.residual) + row_at(r) * tile.residual_stride;
        const Ints bytes = load_bytes(other + v * lanes, v < vectors - 1 ? lanes : columns - v * lanes);
        Floats& value = x[r * vectors + v];
        value = fma(first.centred(value), own_scale, fma(to_floats(bytes ^ other_flip), other_scale, offset));
      });
    }
    Bits bytes = last(x);
    if (table) bytes = table(bytes);
    for_tile<group, 1>([&](int r, int) {
      uint8_t* out = static_cast<uint8_t*>(tile.out) + row_at(r) * tile.out_stride;
      if (group == 1) return store_some(out, bytes, columns);
      const Bits all = bytes;
      const auto* own = reinterpret_cast<const uint8_t*>(&all) + r * piece;
      whole ? static_cast<void>(__builtin_memcpy(out, own, piece)) : move_few<piece / 2>(out, own, columns);
    });
  }
}

template <int vectors = panel_vectors>
void requantize_columns(const Int8Tile& tile) {
  if constexpr (vectors > 1) {
    if (tile.columns <= (vectors - 1) * lanes) return requantize_columns<vectors - 1>(tile);
  }
  // Panels of narrow vectors are seldom partial.
  if constexpr (vectors == panel_vectors || LISSOM_AVX512) {
    if (tile.columns == vectors * lanes)
      return (tile.residual ? requantize_rows<vectors, true, true>
                            : requantize_rows<vectors, true, false>)(tile);
  }
  (tile.residual ? requantize_rows<vectors, false, true> : requantize_rows<vectors, false, false>)(tile);
}

void requantize(const Int8Tile& tile) {
  if (!tile.row_scales) return requantize_columns(tile);
  ColumnTerms terms = *tile.terms;
  Int8Tile row = tile;
  row.terms = &terms;
  row.rows = 1;
  for (int64_t r = 0; r < tile.rows; ++r) {
    for (int j = 0; j < tile.columns; j += lanes)
      store(terms.scales + j, tile.row_scales[r] * load(tile.terms->scales + j));
    row.sums = tile.sums + r * panel_width;
    row.out = static_cast<uint8_t*>(tile.out) + r * tile.out_stride;
    if (tile.residual) row.residual = static_cast<const uint8_t*>(tile.residual) + r * tile.residual_stride;
    requantize_columns(row);
  }
}

[[gnu::flatten]] void look_up(const Block& block) {
  auto* const target = static_cast<uint8_t*>(block.result);
  const auto* const source = static_cast<const uint8_t*>(block.arguments[0]);
  const Table table(static_cast<const uint8_t*>(block.settings.data));
  for (int64_t i = 0, count = block.count; i < count; i += vector_bytes)
    store_some(target + i, table(load_some(source + i, count - i)), count - i);
}

template <bool adds>
[[gnu::flatten]] void combine(const Block& block) {
  const auto* const a = static_cast<const uint8_t*>(block.arguments[0]);
  const auto* const b = static_cast<const uint8_t*>(block.arguments[1]);
  const BinaryQuantParams quants = *static_cast<const BinaryQuantParams*>(block.settings.data);
  encode_all(static_cast<uint8_t*>(block.result), block.count, quants.result, [&](int64_t i, int64_t count) {
    const Floats x = load_reals(a + i, count, quants.a), y = load_reals(b + i, count, quants.b);
    return (adds ? x + y : x * y) / quants.result.scale;
  });
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const Int8ElementwiseKernels& compiled_kernels<Int8ElementwiseKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr Int8ElementwiseKernels table = {requantize, look_up, combine<true>, combine<false>};
  return table;
}

}  // namespace lissom
