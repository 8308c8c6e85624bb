#include "kernels/gemm/int8/microkernel.h"

#include "kernels/simd/byte_dots.h"
#include "kernels/simd/dispatch.h"

namespace lissom::LISSOM_ISA {
namespace {

constexpr int cache_line = 64;
constexpr int quad_row_bytes = 4 * panel_width;

/// The kinds of steps along a panel, from the quickest: what may be summed in 16 bits.
/// `regrouped` is one quad whose bytes have changed places, in the panel and in A, so that large weights
/// part.
enum Step { two_quads, one_quad, regrouped, nothing };

struct alignas(cache_line) Header {
  Bits column_sums[panel_vectors];
  uint32_t list_ends[4];  // by Step
};

constexpr bool has_list(DotMethod dot) { return has_pair_sums && dot == DotMethod::composed; }

// An entry of the list is the offset of its quad in a row of A, plus the number of its regrouping.

/// The two other ways to make two pairs of a quad.
LISSOM_INLINE Bits regroup(Bits quads, uint32_t way) {
  static constexpr uint32_t orders[2][4] = {{0x03010200, 0x07050604, 0x0b090a08, 0x0f0d0e0c},
                                            {0x01020300, 0x05060704, 0x090a0b08, 0x0d0e0f0c}};
#if LISSOM_AVX512
  const __m512i order =
      _mm512_maskz_broadcast_i32x4(0xffff, _mm_loadu_si128(reinterpret_cast<const __m128i*>(orders[way])));
  return reinterpret_cast<Bits>(_mm512_shuffle_epi8(reinterpret_cast<__m512i>(quads), order));
#elif LISSOM_AVX2
  const __m256i order =
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(orders[way])));
  return reinterpret_cast<Bits>(_mm256_shuffle_epi8(reinterpret_cast<__m256i>(quads), order));
#else
  static_cast<void>(orders[way]);
  return quads;  // only x86 has lists
#endif
}

// Packing.

/// For a source whose rows are consecutive bytes.
void interleave_rows(Bits* target, const ByteMatrix source, int64_t depth, int64_t columns) {
  const Bits flip = sign_flip(!source.is_signed);
  for (int64_t k = 0; k < depth; k += 4, target += panel_vectors) {
    Bits quads[4];
    LISSOM_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int64_t at = (k + i) * source.row_stride;
      // Bytes beyond the panel are dropped, so the load may reach into the matrix's next row.
      const bool is_inside = k + i + 1 < depth && columns == panel_width && source.row_stride >= panel_width;
      quads[i] =
          k + i < depth ? load_some(source.data + at, is_inside ? 2 * panel_width : columns) ^ flip : Bits{};
    }
    interleave(quads);
    for_tile<1>([&](int, int v) {
      target[v] = quads[v] & as_unsigned(lane_indices() < static_cast<int32_t>(columns - v * lanes));
    });
  }
}

void gather_columns(uint8_t* target, const ByteMatrix source, int64_t depth, int64_t columns) {
  const uint32_t flip = source.is_signed ? 0 : 0x80808080;
  __builtin_memset(target, 0, static_cast<size_t>((depth + 3) / 4 * quad_row_bytes));
  for (int64_t j = 0; j < columns; ++j, target += 4) {
    const uint8_t* column = source.data + j * source.column_stride;
    int64_t k = 0;
    for (; source.row_stride == 1 && k + 4 <= depth; k += 4) {
      uint32_t quad;
      __builtin_memcpy(&quad, column + k, 4);
      quad ^= flip;
      __builtin_memcpy(target + k * panel_width, &quad, 4);
    }
    for (; k < depth; ++k)
      target[(k >> 2) * quad_row_bytes + (k & 3)] =
          static_cast<uint8_t>(column[k * source.row_stride] ^ flip);
  }
}

/// Whether `rows` rows of quads, times any bytes, give sums of pairs whose total fits in 16 bits.
bool fits_in_shorts(const Bits* quads, int rows) {
  Shorts too_large{};
  for (int v = 0; v < panel_vectors; ++v) {
    Shorts up{}, all{};
    for (int r = 0; r < rows; ++r) {
      const Shorts low = low_signed(quads[r * panel_vectors + v]),
                   high = high_signed(quads[r * panel_vectors + v]);
      up += (low & (low > 0)) + (high & (high > 0));
      all += low + high;
    }
    too_large |= (up > 128) | (up - all > 128);
  }
  return !any(reinterpret_cast<Ints>(too_large) != 0);
}

/// Changes a row of quads if that makes it fit, and then adds the way to its entry.
bool regroup_to_fit(Bits* row, uint32_t& entry) {
  for (uint32_t way = 0; way < 2; ++way) {
    Bits changed[panel_vectors];
    for_tile<1>([&](int, int v) { changed[v] = regroup(row[v], way); });
    if (!fits_in_shorts(changed, 1)) continue;
    for_tile<1>([&](int, int v) { row[v] = changed[v]; });
    entry += way;
    return true;
  }
  return false;
}

void list_steps(uint32_t (&ends)[4], uint32_t* list, Bits* quads, int64_t count) {
  for (int64_t quad = 0; quad < count; ++quad) {
    Bits* const row = quads + quad * panel_vectors;
    auto entry = static_cast<uint32_t>(4 * quad);
    const Step step = quad + 1 < count && fits_in_shorts(row, 2) ? two_quads
                      : fits_in_shorts(row, 1)                   ? one_quad
                      : regroup_to_fit(row, entry)               ? regrouped
                                                                 : nothing;
    // Each slower kind makes room by moving its first entry to its end.
    for (int kind = nothing; kind > step; --kind) list[ends[kind]++] = list[ends[kind - 1]];
    list[ends[step]++] = entry;
    quad += step == two_quads;
  }
}

template <bool lists>
void pack(std::byte* panel, const ByteMatrix& source, int64_t depth, int64_t columns) {
  Header& header = *reinterpret_cast<Header*>(panel) = {};
  Bits* const quads = reinterpret_cast<Bits*>(panel + sizeof(Header));
  const int64_t count = (depth + 3) / 4;
  if (source.column_stride == 1) {
    interleave_rows(quads, source, depth, columns);
  } else {
    gather_columns(reinterpret_cast<uint8_t*>(quads), source, depth, columns);
  }
  Bits sums[panel_vectors] = {};
  for (const Bits* row = quads; row < quads + count * panel_vectors; row += panel_vectors)
    for_tile<1>([&](int, int v) { sums[v] = add_shorts(sums[v], pair_sums(0x01010101 - Bits{}, row[v])); });
  for_tile<1>([&](int, int v) { header.column_sums[v] = sums[v]; });
  if (lists)
    list_steps(header.list_ends, reinterpret_cast<uint32_t*>(quads + count * panel_vectors), quads, count);
}

// Multiplying.

/// The height of a tile whose sums stay in registers.
constexpr int tile_rows(DotMethod dot) { return dot == DotMethod::native ? 6 : LISSOM_NEON ? 3 : 4; }

template <DotMethod dot, int rows, int vectors>
class Tile {
 public:
  LISSOM_INLINE Tile(const Int8PanelGemm& gemm, int64_t first_row)
      : a_(gemm.a + first_row * gemm.a_stride),
        stride_(gemm.a_stride),
        b_(reinterpret_cast<const Bits*>(gemm.panel + sizeof(Header))),
        ahead_(gemm.ahead),
        step_(gemm.step) {
    each([&](int r, int v) { sums_[r][v] = load_bits(gemm.start + v * lanes); });
  }

  LISSOM_INLINE void add_in_order(int64_t quads) {
#if LISSOM_NEON
    for (; dot == DotMethod::native && quads >= 4; quads -= 4, a_ += 16, b_ += 4 * panel_vectors) {
      fetch<4>();
      Bits a[rows];
      for_tile<rows, 1>([&](int r, int) { a[r] = load_bits(a_ + r * stride_); });
      add_dots_by_lanes(sums_, a, [&](int quad, int v) { return b_[quad * panel_vectors + v]; });
    }
#endif
    for (; quads > 0; --quads, a_ += 4, b_ += panel_vectors) add_quad(0);
  }

  LISSOM_INLINE void add_by_list(const Header& header, int64_t quads) {
    const auto* const list = reinterpret_cast<const uint32_t*>(b_ + quads * panel_vectors);
    const uint32_t* entry = list;
    const auto each_of = [&](Step step, auto add) {
      for (const uint32_t* const end = list + header.list_ends[step]; entry < end; ++entry) add(*entry);
    };
    each_of(two_quads, [&](uint32_t at) { add_short_sums<two_quads>(at, 0); });
    each_of(one_quad, [&](uint32_t at) { add_short_sums<one_quad>(at, 0); });
    each_of(regrouped, [&](uint32_t at) { add_short_sums<regrouped>(at & ~1u, at & 1); });
    each_of(nothing, [&](uint32_t at) { add_quad(at); });
  }

  LISSOM_INLINE void write(Int8PanelGemm& gemm, int64_t first_row) {
    Bits* const target = reinterpret_cast<Bits*>(gemm.sums) + first_row * panel_vectors;
    each([&](int r, int v) { target[r * panel_vectors + v] = sums_[r][v]; });
    gemm.ahead = ahead_;
  }

 private:
  template <class Action>
  static LISSOM_INLINE void each(Action action) {
    for_tile<rows, vectors>(action);
  }

  /// Enough for two tiles to fetch the next panel, or for one that jumps about in its own. A narrow panel is
  /// the last, and short of loads.
  template <int quads>
  LISSOM_INLINE void fetch() {
    if constexpr (vectors < panel_vectors) return;
    LISSOM_UNROLL
    for (int i = 0; i < quads * quad_row_bytes / (has_list(dot) ? 1 : 2); i += cache_line)
      __builtin_prefetch(reinterpret_cast<const void*>(ahead_ + i), 0, 2);
    ahead_ += quads * step_;
  }

  // `at` is an offset in a row of A.

  LISSOM_INLINE Bits a_at(int r, int64_t at) const { return splat_quad(a_ + r * stride_ + at); }
  LISSOM_INLINE Bits b_at(int v, int64_t at) const {
    return *reinterpret_cast<const Bits*>(reinterpret_cast<const char*>(b_ + v) + at * panel_width);
  }

  LISSOM_INLINE void add_quad(int64_t at) {
    fetch<1>();
    Bits b[vectors];
    for_tile<1, vectors>([&](int, int v) { b[v] = b_at(v, at); });
    each([&](int r, int v) { sums_[r][v] = add_dots<dot>(sums_[r][v], a_at(r, at), b[v]); });
  }

  template <Step step>
  LISSOM_INLINE void add_short_sums(int64_t at, uint32_t way) {
    fetch<step == two_quads ? 2 : 1>();
    each([&](int r, int v) {
      Shorts pairs = pair_sums(step == regrouped ? regroup(a_at(r, at), way) : a_at(r, at), b_at(v, at));
      if constexpr (step == two_quads) pairs += pair_sums(a_at(r, at + 4), b_at(v, at + 4));
      sums_[r][v] = add_shorts(sums_[r][v], pairs);
    });
  }

  const uint8_t* a_;
  const int64_t stride_;
  const Bits* b_;
  uintptr_t ahead_;
  const uintptr_t step_;
  Bits sums_[rows][vectors];
};

/// Multiplies tiles from `row` on while they fit before `end`, and returns the row after them.
template <DotMethod dot, int rows, int vectors = panel_vectors>
[[gnu::noinline, gnu::flatten]] int64_t multiply_tiles(Int8PanelGemm& gemm, int64_t row, int64_t end) {
  for (; row + rows <= end; row += rows) {
    Tile<dot, rows, vectors> tile(gemm, row);
    if constexpr (has_list(dot)) {
      tile.add_by_list(*reinterpret_cast<const Header*>(gemm.panel), gemm.quads);
    } else {
      tile.add_in_order(gemm.quads);
    }
    tile.write(gemm, row);
  }
  return row;
}

template <DotMethod dot, int vectors = panel_vectors>
LISSOM_INLINE int64_t multiply_tall_tiles(Int8PanelGemm& gemm, int64_t end) {
  if constexpr (vectors > 1) {
    if (gemm.columns <= (vectors - 1) * lanes) return multiply_tall_tiles<dot, vectors - 1>(gemm, end);
  }
  return multiply_tiles<dot, tile_rows(dot), vectors>(gemm, 0, end);
}

template <DotMethod dot>
void multiply(Int8PanelGemm& gemm) {
  const int64_t rows = gemm.rows;
  // Two tiles of four rows are quicker than one of six and one of two, which would wait for its results.
  const bool ends_in_eight = tile_rows(dot) == 6 && rows >= 8 && rows % 6 == 2;
  int64_t row = multiply_tall_tiles<dot>(gemm, ends_in_eight ? rows - 8 : rows);
  if constexpr (tile_rows(dot) > 4) {
    if (row + 4 <= rows) row = multiply_tiles<dot, 4>(gemm, row, rows);
  }
  if (row + 2 <= rows) row = multiply_tiles<dot, 2>(gemm, row, rows);
  if (row < rows) multiply_tiles<dot, 1>(gemm, row, rows);
}

// The epilogue.

void describe_columns(ColumnTerms& terms, const std::byte* panel, const Int8Epilogue& epilogue,
                      int32_t a_zero_point, int64_t first, int64_t columns) {
  const int32_t flip = epilogue.b_is_signed ? 128 : 0;
  for (int j = 0; j < columns; j += lanes) {
    const int64_t column = first + j, count = columns - j;
    Ints zero_points{};
    if (const Spread<uint8_t>& given = epilogue.column_zero_points; given.data)
      zero_points = given.stride ? load_bytes(given.data + column, count) : splat_int(*given.data);
    Floats scale = splat(epilogue.factor), bias = splat(-0.0f);
    if (const Spread<float>& given = epilogue.column_scales; given.data)
      scale *= given.stride ? load_up_to(given.data + column, count) : splat(*given.data);
    if (epilogue.bias) bias = load_up_to(epilogue.bias + column, count);
    if (epilogue.requantize) {
      scale /= epilogue.requantization.product.scale;
      if (epilogue.bias) bias /= epilogue.requantization.product.scale;
    }
    const Bits sums = reinterpret_cast<const Header*>(panel)->column_sums[j / lanes];
    const Floats integer_bias =
        epilogue.integer_bias ? load_up_to(epilogue.integer_bias + column, count) : Floats{};
    store_bits(terms.start + j,
               as_unsigned(bits_of(integer_bias)) - static_cast<uint32_t>(a_zero_point) * sums);
    store_bits(terms.sums + j, sums);
    store_bits(terms.zero_points + j, as_unsigned((zero_points ^ flip) - 128));
    store(terms.scales + j, scale);
    store(terms.biases + j, bias);
  }
}

void subtract_row_terms(uint32_t* sums, const ColumnTerms& columns, const RowTerms* rows, int64_t count) {
  for (const RowTerms* const end = rows + count; rows < end; ++rows, sums += panel_width) {
    const RowTerms row = *rows;
    for_tile<1>([&](int, int v) {
      const int j = v * lanes;
      store_bits(sums + j, load_bits(sums + j) - row.zero_point * load_bits(columns.sums + j) -
                               row.centred_sum * load_bits(columns.zero_points + j));
    });
  }
}

/// Writes `vectors` of each row, of which the last has `count` lanes.
template <int vectors>
LISSOM_INLINE void write_vectors(const Int8Tile& tile, int64_t j, int64_t count) {
  const bool is_real = tile.epilogue->type == ElementType::f32;
  const UnaryOperation activation = tile.epilogue->activation;
  Floats scales[vectors], biases[vectors];
  for_tile<1, vectors>([&](int, int v) {
    scales[v] = load(tile.terms->scales + j + v * lanes);
    biases[v] = load(tile.terms->biases + j + v * lanes);
  });
  for (int64_t r = 0; r < tile.rows; ++r) {
    Floats values[vectors];
    for_tile<1, vectors>([&](int, int v) { values[v] = load(tile.sums + r * panel_width + j + v * lanes); });
    if (is_real) {
      const float row_scale = tile.row_scales ? tile.row_scales[r] : 1;
      for_tile<1, vectors>([&](int, int v) {
        values[v] = to_floats(bits_of(values[v])) * (row_scale * scales[v]) + biases[v];
      });
    }
    if (tile.residual) {
      const float* residual = static_cast<const float*>(tile.residual) + r * tile.residual_stride + j;
      for_tile<1, vectors>([&](int, int v) { values[v] += load_up_to(residual + v * lanes, count); });
    }
    if (activation.function == Unary::clamp) {
      for_tile<1, vectors>([&](int, int v) {
        values[v] = min(splat(activation.beta), max(splat(activation.alpha), values[v]));
      });
    }
    auto* out = static_cast<uint8_t*>(tile.out) + 4 * (r * tile.out_stride + j);
    for_tile<1, vectors>(
        [&](int, int v) { store_some(out + v * vector_bytes, as_unsigned(bits_of(values[v])), 4 * count); });
  }
}

[[gnu::flatten]] void write(const Int8Tile& given) {
  const Int8Tile tile = given;  // which no store can change
  if (tile.columns == panel_width) return write_vectors<panel_vectors>(tile, 0, lanes);
  for (int64_t j = 0; j < tile.columns; j += lanes) write_vectors<1>(tile, j, tile.columns - j);
}

// Rows.

/// In pieces of `size` bytes, of which the last overlaps the one before.
template <int size = vector_bytes>
void copy_rows(uint8_t* target, int64_t target_stride, const uint8_t* source, int64_t source_stride,
               int64_t rows, int64_t length, bool flips) {
  if (LISSOM_AVX512 && length < size) {
    for (; rows > 0; --rows, target += target_stride, source += source_stride)
      store_some(target, load_some(source, length) ^ sign_flip(flips), length);
    return;
  }
  if constexpr (size > 1 && !LISSOM_AVX512) {
    if (length < size)
      return copy_rows<size == 4 ? 1 : size / 2>(target, target_stride, source, source_stride, rows, length,
                                                 flips);
  }
  typedef uint8_t Piece __attribute__((vector_size(size)));
  const uint8_t flip = flips ? 128 : 0;
  const auto move = [&](int64_t at) {
    Piece piece;
    __builtin_memcpy(&piece, source + at, size);
    piece ^= flip;
    __builtin_memcpy(target + at, &piece, size);
  };
  for (; rows > 0; --rows, target += target_stride, source += source_stride) {
    for (int64_t at = 0; at < length - size; at += size) move(at);
    move(length - size);
  }
}

template <int distance = lanes / 2>
LISSOM_INLINE uint32_t total_of(Bits x) {
  if constexpr (distance == 0) {
    return x[0];
  } else {
    return total_of<distance / 2>(x +
                                  reinterpret_cast<Bits>(swap_lanes<distance>(reinterpret_cast<Floats>(x))));
  }
}

void sum_rows(RowTerms* terms, const uint8_t* a, int64_t stride, int64_t rows, int64_t length,
              bool is_signed) {
  const int64_t whole = (length - 1) / vector_bytes * vector_bytes, last_quads = (length - whole + 3) / 4;
  // The ones leave out what pads the last quad.
  const Bits ones = 0x01010101 - Bits{};
  Bits last_ones{};
  __builtin_memset(&last_ones, 1, static_cast<size_t>(length - whole));
  for (const RowTerms* const end = terms + rows; terms < end; ++terms, a += stride) {
    Bits sums{};
    const auto add = [&](Bits bytes, Bits by) {
      sums = add_shorts(sums, is_signed ? pair_sums(by, bytes) : pair_sums(bytes, by));
    };
    for (int64_t i = 0; i < whole; i += vector_bytes) add(load_bits(a + i), ones);
    add(as_unsigned(bits_of(load_partial(a + whole, last_quads))), last_ones);
    terms->centred_sum += total_of(sums);
  }
}

constexpr Int8GemmKernels shared_loops = {.panel_width = panel_width,
                                          .header_bytes = sizeof(Header),
                                          .pack_without_list = pack<false>,
                                          .describe_columns = describe_columns,
                                          .subtract_row_terms = subtract_row_terms,
                                          .write = write,
                                          .copy_rows = copy_rows<>,
                                          .sum_rows = sum_rows};

template <DotMethod dot>
consteval Int8MicroKernel described(const char* name) {
  constexpr bool is_native = dot == DotMethod::native;
  return {int8_gemm::describe(name, Isa::LISSOM_ISA, is_native ? native_dot_feature : CpuFeatures::none,
                              has_list(dot) ? "listed quads" : "quads", {tile_rows(dot), panel_width, lanes}),
          &shared_loops,
          is_native && native_dots_are_signed,
          has_list(dot) ? 4 : 0,
          pack<has_list(dot)>,
          multiply<dot>};
}

}  // namespace

#if LISSOM_AVX2 || LISSOM_AVX512 || LISSOM_NEON
const MicroKernel& int8_dot() {
  static constexpr Int8MicroKernel kernel = described<DotMethod::native>("int8_dot");
  return kernel;
}
#endif

const MicroKernel& int8_pairs() {
  static constexpr Int8MicroKernel kernel = described<DotMethod::composed>("int8_pairs");
  return kernel;
}

}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const Int8GemmKernels& compiled_kernels<Int8GemmKernels, Isa::LISSOM_ISA>() {
  return LISSOM_ISA::shared_loops;
}

}  // namespace lissom
