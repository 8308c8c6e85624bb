#include "kernels/integer_panel.h"

#include "kernels/dispatch.h"
#include "kernels/simd_bytes.h"

namespace lissom::LISSOM_ISA {
namespace {

constexpr int cache_line = 64;
constexpr int quad_row_bytes = 4 * panel_width;

struct alignas(cache_line) Header {
  Bits column_sums[panel_vectors];
  /// Whether every pair of products fits in 16 bits, whatever A holds.
  bool is_small;
};

// Packing.

/// For a source whose rows are consecutive bytes.
void interleave_rows(Bits* target, const ByteMatrix& source, int64_t depth, int64_t columns) {
  const int32_t flip = source.is_signed ? 0 : 128;
  for (int64_t k = 0; k < depth; k += 4) {
    for (int64_t j = 0; j < panel_width; j += lanes, ++target) {
      Bits quads{};
      for (int i = 0; i < 4 && k + i < depth && j < columns; ++i) {
        const Ints bytes = load_bytes(source.data + (k + i) * source.row_stride + j, columns - j) ^ flip;
        quads |= as_unsigned(bytes) << 8 * (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 3 - i : i);
      }
      *target = quads & as_unsigned(lane_indices() < static_cast<int32_t>(columns - j));
    }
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

void pack(std::byte* panel, const ByteMatrix& source, int64_t depth, int64_t columns) {
  Header& header = *reinterpret_cast<Header*>(panel);
  Bits* const quads = reinterpret_cast<Bits*>(panel + sizeof(Header));
  if (source.column_stride == 1) {
    interleave_rows(quads, source, depth, columns);
  } else {
    gather_columns(reinterpret_cast<uint8_t*>(quads), source, depth, columns);
  }
  Shorts too_large{};
  for (int v = 0; v < panel_vectors; ++v) {
    Bits sums{};
    for (int64_t quad = 0; 4 * quad < depth; ++quad) {
      const Bits bytes = quads[quad * panel_vectors + v];
      const Shorts first = reinterpret_cast<Shorts>(bytes << 8) >> 8;
      const Shorts pair = first + (reinterpret_cast<Shorts>(bytes) >> 8);
      // Of opposite signs, two products cannot exceed the larger one.
      too_large |= (pair > 128) | (pair < -128);
      sums = add_pairs(sums, pair, Shorts{} + 1);
    }
    header.column_sums[v] = sums;
  }
  header.is_small = !any(reinterpret_cast<Ints>(too_large) != 0);
}

// Multiplying.

/// The finish of one vector of columns.
struct ColumnTerms {
  Bits sums, zeros, integer_bias;
  Floats scale, bias;
};

void gather_terms(ColumnTerms* terms, const IntegerPanelProduct& product) {
  const IntegerFinish& finish = *product.finish;
  const int32_t flip = finish.b_is_signed ? 128 : 0;
  for (int v = 0; v * lanes < product.columns; ++v) {
    const int64_t column = product.column + v * lanes, count = product.columns - v * lanes;
    Ints zeros{};
    if (const Spread<uint8_t>& given = finish.column_zeros; given.data)
      zeros = given.stride ? load_bytes(given.data + column, count) : splat_int(*given.data);
    Floats scale = splat(1);
    if (const Spread<float>& given = finish.column_scales; given.data)
      scale = given.stride ? load_up_to(given.data + column, count) : splat(*given.data);
    terms[v] = {.sums = reinterpret_cast<const Header*>(product.panel)->column_sums[v],
                .zeros = as_unsigned((zeros ^ flip) - 128),
                .integer_bias = finish.integer_bias
                                    ? as_unsigned(bits_of(load_up_to(finish.integer_bias + column, count)))
                                    : Bits{},
                .scale = finish.factor * scale / finish.divisor,
                .bias = finish.bias ? load_up_to(finish.bias + column, count) : splat(-0.0f)};
  }
}

void finish_tile(const IntegerPanelProduct& product, const ColumnTerms* columns, const Bits* sums,
                 int64_t first_row, int rows) {
  const ElementType type = product.finish->type;
  const Floats zero = splat(product.finish->zero);
  const RowTerms* const row_terms = product.row_terms + first_row;
  const float* const residual = product.residual;
  void* const out = product.out;
  const int64_t stride = product.out_stride;
  for (int v = 0; v * lanes < product.columns; ++v) {
    const ColumnTerms column = columns[v];
    const int64_t count = product.columns - v * lanes;
    int64_t at = first_row * stride + product.column + v * lanes;
    for (int r = 0; r < rows; ++r, at += stride) {
      const RowTerms& row = row_terms[r];
      const Ints exact = as_signed(sums[r * panel_vectors + v] + column.integer_bias -
                                   row.zero * column.sums - row.centred_sum * column.zeros);
      Floats value = to_floats(exact) * (row.scale * column.scale);
      if (type == ElementType::f32) {
        value += column.bias;
        if (residual) value += load_up_to(residual + at, count);
        store_up_to(static_cast<float*>(out) + at, value, count);
      } else if (type != ElementType::i32) {
        const Ints codes = to_codes(value, zero, type == ElementType::i8 ? -128 : 0);
        store_bytes(static_cast<uint8_t*>(out) + at, codes, count);
      } else if (count >= lanes) {
        __builtin_memcpy(static_cast<int32_t*>(out) + at, &exact, sizeof exact);
      } else {
        const Ints some = exact;
        __builtin_memcpy(static_cast<int32_t*>(out) + at, &some, static_cast<size_t>(4 * count));
      }
    }
  }
}

/// Prefetches from `ahead` on, moving `step` bytes for each quad.
template <ByteDot dot, int rows>
[[gnu::noinline, gnu::flatten]] void multiply_tile(Bits* result, const IntegerPanelProduct& product,
                                                   int64_t first_row, uintptr_t ahead, uintptr_t step) {
  const int64_t stride = product.a_stride;
  const uint8_t* a = product.a + first_row * stride;
  const std::byte* b = product.panel + sizeof(Header);
  Bits sums[rows][panel_vectors];
  for_tile<rows>([&](int r, int v) { sums[r][v] = Bits{}; });
  for (int64_t quad = product.quads; quad > 0; --quad, a += 4, b += quad_row_bytes, ahead += step) {
    LISSOM_UNROLL
    for (int i = 0; i < quad_row_bytes / 2; i += cache_line)
      __builtin_prefetch(reinterpret_cast<const void*>(ahead + i), 0, 2);
    Bits weights[panel_vectors];
    for_tile<1>([&](int, int v) { weights[v] = load_bits(b + v * sizeof(Bits)); });
    for_tile<rows>([&](int r, int v) {
      sums[r][v] = add_dots<dot>(sums[r][v], splat_quad(a + r * stride), weights[v]);
    });
  }
  for_tile<rows>([&](int r, int v) { result[r * panel_vectors + v] = sums[r][v]; });
}

template <ByteDot dot>
void multiply_with(const IntegerPanelProduct& product) {
  constexpr int tallest = tile_rows(dot);
  ColumnTerms columns[panel_vectors];
  gather_terms(columns, product);
  // The tiles fetch the next panel between them. A lone tile reads in one run, which the hardware follows.
  const auto tiles = static_cast<uint32_t>((product.rows + tallest - 1) / tallest);
  const uintptr_t step = tiles > 1 ? (quad_row_bytes + tiles - 1) / tiles : 0;
  const auto quads = static_cast<uintptr_t>(product.quads);
  uintptr_t ahead = reinterpret_cast<uintptr_t>(product.panel) + sizeof(Header) + quads * quad_row_bytes;
  for (int64_t row = 0; row < product.rows; ahead += quads * step) {
    const int64_t rest = product.rows - row;
    const int rows = rest >= tallest && rest != 8 ? tallest : rest >= 4 ? 4 : rest >= 2 ? 2 : 1;
    const auto multiply = rows == tallest ? multiply_tile<dot, tallest>
                          : rows == 4     ? multiply_tile<dot, 4>
                          : rows == 2     ? multiply_tile<dot, 2>
                                          : multiply_tile<dot, 1>;
    Bits sums[tallest * panel_vectors];
    multiply(sums, product, row, ahead, step);
    finish_tile(product, columns, sums, row, rows);
    row += rows;
  }
}

void multiply(const IntegerPanelProduct& product, ByteDot dot) {
  if (dot == ByteDot::vnni && supported(dot) == dot) return multiply_with<supported(ByteDot::vnni)>(product);
  if (dot != ByteDot::widening && reinterpret_cast<const Header*>(product.panel)->is_small)
    return multiply_with<supported(ByteDot::pairwise)>(product);
  multiply_with<ByteDot::widening>(product);
}

void make_unsigned(uint8_t* bytes, int64_t count) {
  int64_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    const Bits flipped = load_bits(bytes + i) ^ 0x80808080;
    __builtin_memcpy(bytes + i, &flipped, sizeof flipped);
  }
  for (; i < count; ++i) bytes[i] ^= 0x80;
}

uint32_t sum_bytes(const uint8_t* source, int64_t count) {
  Bits sums{};
  int64_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes)
    sums = add_dots<supported(ByteDot::pairwise)>(sums, load_bits(source + i), 0x01010101 - Bits{});
  for (; i < count; i += lanes) sums += as_unsigned(load_bytes(source + i, count - i));
  uint32_t total = 0;
  for (int lane = 0; lane < lanes; ++lane) total += sums[lane];
  return total;
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const IntegerPanelKernels& compiled_kernels<IntegerPanelKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr IntegerPanelKernels table = {panel_width, sizeof(Header), pack,
                                                multiply,    make_unsigned,  sum_bytes};
  return table;
}

}  // namespace lissom
