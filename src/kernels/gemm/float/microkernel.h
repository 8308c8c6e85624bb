// The f32 product's inner loops, which multiply some rows by one panel of the right-hand matrix.
//
// A panel is up to `panel_width` columns, stored row by row and padded with zeros to whole vectors.
// A lone column is not padded: it is multiplied by dot products, with vectors along the sum.
#pragma once

#include <cstdint>

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/row_grid.h"

namespace lissom {

/// A matrix of floats at any alignment.
struct MatrixView {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// Memory that will be needed soon. It need not exist.
struct Lookahead {
  Address start;
  uint32_t bytes;
};

inline constexpr int max_lookaheads = 4;

/// out[row][column + j] = the sum over taps and k of a[tap][row][first + k] * panel[tap * depth + k][j].
/// How the rows and columns are grouped into calls does not change a sum.
struct PanelProduct {
  int64_t rows;
  int64_t columns;
  int64_t taps = 1;
  int64_t depth;

  const Address* a;  // [taps][rows]
  int64_t first = 0;
  const float* panel;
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
};

struct PanelKernels {
  int lanes;
  int panel_width;  // a power of two
  /// How many rows a whole panel is multiplied by at once.
  int tile_rows;

  /// Makes a panel. Row `k * taps + tap` of the source becomes its row `tap * depth + k`.
  void (*pack)(float* panel, const MatrixView& source, int64_t taps, int64_t depth, int64_t columns);
  void (*multiply)(const PanelProduct&);
};

}  // namespace lissom
