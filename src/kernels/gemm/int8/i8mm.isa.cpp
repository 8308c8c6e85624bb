// The 8-bit GEMM with Arm's i8mm.
//
// A panel is that of microkernel.h, with each two rows of quads joined into a row of octets. An odd one at
// the end stays as it is.
#include "kernels/gemm/int8/microkernel.h"
#include "kernels/simd/byte_matrices.h"

#if LISSOM_NEON

namespace lissom::LISSOM_ISA {

const MicroKernel& int8_dot();

namespace i8mm {
namespace {

constexpr int tallest = 6;
/// A shorter sum does not pay for taking the squares apart, and is left to `int8_dot`, layout and all.
constexpr int fewest_quads = 10;

const Int8MicroKernel& by_dots() { return static_cast<const Int8MicroKernel&>(int8_dot()); }

void pack(std::byte* panel, const ByteMatrix& source, int64_t depth, int64_t columns) {
  by_dots().pack_panel(panel, source, depth, columns);
  const int64_t quads = (depth + 3) / 4;
  if (quads < fewest_quads) return;
  Bits* row = reinterpret_cast<Bits*>(panel + by_dots().shared->header_bytes);
  for (int64_t i = 0; i < quads / 2; ++i, row += 2 * panel_vectors) {
    Bits octets[2 * panel_vectors];
    for_tile<2>(
        [&](int half, int v) { octets[2 * v + half] = join_quads(row[v], row[panel_vectors + v], half); });
    __builtin_memcpy(row, octets, sizeof octets);
  }
}

/// One row is multiplied by dot products, and leaves two partial sums for each column in place of a square.
template <int rows, int vectors>
class Tile {
 public:
  LISSOM_INLINE Tile(const Int8PanelGemm& gemm, const Bits* b, int64_t first_row)
      : a_(gemm.a + first_row * gemm.a_stride), stride_(gemm.a_stride), b_(b) {
    for_tile<pairs, 2 * vectors>([&](int p, int s) {
      const Bits start = load_bits(gemm.start + s / 2 * lanes);
      sums_[p][s] = rows == 1 ? join_quads(start, Bits{}, s % 2) : join_halves(start, start, s % 2);
    });
  }

  LISSOM_INLINE void add_two_octets() {
    if constexpr (rows == 1) {
      add_octet();
      add_octet();
    } else {
      add_squares_twice(sums_, [&](int r) { return load_bits(a_ + r * stride_); }, b_);
      advance(4);
    }
  }

  LISSOM_INLINE void add_octet() {
    Bits a[pairs];
    for_tile<pairs, 1>([&](int p, int) {
      const uint8_t* const upper = a_ + 2 * p * stride_;
      a[p] =
          rows == 1 ? splat_octet(upper) : join_halves(splat_octet(upper), splat_octet(upper + stride_), 0);
    });
    if constexpr (rows == 1) {
      for_tile<1, 2 * vectors>([&](int, int s) { sums_[0][s] = add_native_dots(sums_[0][s], a[0], b_[s]); });
    } else {
      add_squares(sums_, a, b_);
    }
    advance(2);
  }

  template <bool adds_quad>
  LISSOM_INLINE void write(uint32_t* target) const {
    for_tile<rows, vectors>([&](int r, int v) {
      const Bits left = sums_[r / 2][2 * v], right = sums_[r / 2][2 * v + 1];
      Bits sums = rows == 1 ? Bits(vpaddq_u32(left, right)) : join_halves(left, right, r % 2);
      if (adds_quad) sums = add_native_dots(sums, splat_quad(a_ + r * stride_), b_[v]);
      reinterpret_cast<Bits*>(target)[r * panel_vectors + v] = sums;
    });
  }

 private:
  static constexpr int pairs = (rows + 1) / 2;

  LISSOM_INLINE void advance(int quads) {
    a_ += 4 * quads;
    b_ += quads * panel_vectors;
  }

  const uint8_t* a_;
  const int64_t stride_;
  const Bits* b_;
  Bits sums_[pairs][2 * vectors];
};

/// Multiplies tiles from `row` on while they fit, and returns the row after them.
template <int rows, int vectors = panel_vectors>
[[gnu::noinline, gnu::flatten]] int64_t multiply_tiles(Int8PanelGemm& gemm, const Bits* b, int64_t row) {
  for (; row + rows <= gemm.rows; row += rows) {
    Tile<rows, vectors> tile(gemm, b, row);
    uintptr_t ahead = gemm.ahead;
    const uintptr_t step = 4 * gemm.step;
    for (int64_t left = gemm.quads / 4; left > 0; --left) {
      // Enough for two tiles to fetch the next panel. A narrow panel is the last.
      if constexpr (vectors == panel_vectors && rows > 1) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
        __builtin_prefetch(reinterpret_cast<const void*>(ahead + 64), 0, 2);
        ahead += step;
      }
      tile.add_two_octets();
    }
    gemm.ahead = ahead;
    if (gemm.quads & 2) tile.add_octet();
    uint32_t* const target = gemm.sums + row * panel_width;
    if (gemm.quads & 1) {
      tile.template write<true>(target);
    } else {
      tile.template write<false>(target);
    }
  }
  return row;
}

template <int vectors = panel_vectors>
LISSOM_INLINE int64_t multiply_tall_tiles(Int8PanelGemm& gemm, const Bits* b) {
  if constexpr (vectors > 1) {
    if (gemm.columns <= (vectors - 1) * lanes) return multiply_tall_tiles<vectors - 1>(gemm, b);
  }
  return multiply_tiles<tallest, vectors>(gemm, b, 0);
}

void multiply(Int8PanelGemm& gemm) {
  if (gemm.quads < fewest_quads) return by_dots().multiply_panel(gemm);
  const auto* const b = reinterpret_cast<const Bits*>(gemm.panel + by_dots().shared->header_bytes);
  int64_t row = gemm.rows >= tallest ? multiply_tall_tiles(gemm, b) : 0;
  if (row + 4 <= gemm.rows) row = multiply_tiles<4>(gemm, b, row);
  if (row + 2 <= gemm.rows) row = multiply_tiles<2>(gemm, b, row);
  if (row < gemm.rows) multiply_tiles<1>(gemm, b, row);
}

}  // namespace
}  // namespace i8mm

const MicroKernel& int8_i8mm() {
  static const Int8MicroKernel kernel = {
      int8_gemm::describe("int8_i8mm", Isa::LISSOM_ISA, byte_matrix_features, "octets",
                          {i8mm::tallest, panel_width, lanes}),
      i8mm::by_dots().shared,
      true,
      0,
      i8mm::pack,
      i8mm::multiply};
  return kernel;
}

}  // namespace lissom::LISSOM_ISA

#endif
