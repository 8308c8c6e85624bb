// The inner loops for floating-point weights, which multiply some rows by one panel of B and sum in f32.
//
// A panel is up to `panel_width` columns, stored row by row and padded with zeros to whole vectors.
// A lone column is not padded: it is multiplied by dot products, with vectors along the sum.
#pragma once

#include <cstdint>

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/microkernel.h"
#include "kernels/gemm/row_grid.h"

namespace lissom {

/// Memory that will be needed soon. It need not exist.
struct Lookahead {
  Address start;
  uint32_t bytes;
};

inline constexpr int max_lookaheads = 4;
inline constexpr int tallest_float_tile = 8;

/// out[row][column + j] = the sum over taps and k of a[tap][row][first + k] * panel[tap * depth + k][j].
/// How the rows and columns are grouped into calls does not change a sum.
struct PanelGemm {
  int64_t rows;
  int64_t columns;
  int64_t taps = 1;
  int64_t depth;

  const Address* a;  // [taps][rows]
  int64_t first = 0;
  const void* panel;
  const Address* out;  // [rows]
  int64_t column = 0;

  /// Whether to go on from the sums in `out`.
  bool resume = false;
  /// Null while the sums are incomplete. Its vectors are indexed like the rows of `out`.
  const Epilogue* epilogue = nullptr;
  /// Null, or rows like those of `out`, for the epilogue.
  const Address* residual = nullptr;
  /// Memory to bring into the cache, bit by bit during the computation. A burst would stall it.
  const Lookahead* lookaheads = nullptr;
  uint32_t lookahead_count = 0;
  /// How many of the first rows are done already. It must be 0 for a lone column.
  uint32_t rows_done = 0;
};

/// For panels in f32. Winograd's method and attention also call these.
struct F32GemmKernels {
  int lanes;
  int panel_width;  // a power of two
  /// How many rows a whole panel is multiplied by at once.
  int tile_rows;

  /// Makes a panel. Row `k * taps + tap` of the source becomes its row `tap * depth + k`.
  void (*pack)(float* panel, const MatrixView& source, int64_t taps, int64_t depth, int64_t columns);
  void (*multiply)(const PanelGemm&);
};

/// For panels of 16-bit floats, which have the layout of f32 panels.
struct NarrowLoops {
  void (*pack)(uint16_t* panel, const MatrixView& source, int64_t taps, int64_t depth, int64_t columns);
  /// Widens in registers. The rows of the panel must have its full width.
  void (*multiply)(const PanelGemm&);
  /// Multiplies the first tile of rows, and leaves the weights that it has widened as an f32 panel for the
  /// others. Returns its height. There must be more than `tallest_float_tile` rows, and more than one column.
  uint32_t (*multiply_and_widen)(const PanelGemm&, float* panel);
  /// Makes a part of an f32 panel. It may write up to the end of the last vector.
  void (*widen)(float* target, const uint16_t* source, int64_t count);
};

struct FloatMicroKernel : MicroKernel {
  const F32GemmKernels& (*f32)();
  const NarrowLoops* narrow;  // null for f32 weights
};

namespace float_gemm {

double nanoseconds(const GemmShape&);
int64_t measure_b(const MicroKernel&, int64_t rows, int64_t columns);
void pack_b(const MicroKernel&, void* packed, const WeightMatrix&);
int64_t scratch_bytes(const GemmPlan&);
void prepare_a(const GemmBlock&);
void multiply(const GemmBlock&, const GemmPanel&);

consteval MicroKernel describe(const char* name, Isa isa, WeightFormat weights, TileShape tile) {
  return {.name = name,
          .isa = isa,
          .activations = ElementType::f32,
          .weights = weights,
          .layout = "rows",
          .accumulator = ElementType::f32,
          .tile = tile,
          .blocking = {.row_unit = tile.rows,
                       .narrow_row_unit = tallest_float_tile,
                       .min_rows = 96,
                       .max_rows = 264,
                       .a_element_bytes = 4,
                       .reads_in_place = true,
                       .resident_b_bytes = 256 << 10,
                       .long_block_bytes = 256 << 10,
                       .slice_elements = 32 << 10,
                       .column_tasks = 4,
                       .window_column_tasks = 4,
                       .walks_rows_first = true},
          .nanoseconds = nanoseconds,
          .measure_b = measure_b,
          .pack_b = pack_b,
          .scratch_bytes = scratch_bytes,
          .prepare_a = prepare_a,
          .multiply = multiply};
}

}  // namespace float_gemm
}  // namespace lissom
