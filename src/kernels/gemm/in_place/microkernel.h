// The micro-kernels that take B as it lies: for f64, for integers, which wrap, and for a few rows of f32.
// They take one group, one tap and rows that are evenly spaced. Only f32 has an epilogue.
//
// A few rows meet B in one pass over its memory, which packing would only double. For more rows of f64, each
// task packs some panels at a time. Integers never do, so B must have consecutive elements in its rows, or in
// columns of at least `shortest_dot`.
#pragma once

#include <cstdint>

#include "kernels/gemm/microkernel.h"

namespace lissom {

/// Matrices of one type. Strides are in elements.
struct MatrixProduct {
  int64_t rows, depth, columns;
  const void* a;
  int64_t a_stride;
  const void* b;
  int64_t b_stride;
  void* out;
  int64_t out_stride;
};

template <class T>
struct InPlaceLoops {
  /// out[i][j] += the sum over k of a[i][k] * b[k][j]. It adds term by term, as the tiles of all GEMMs do.
  void (*accumulate)(const MatrixProduct&);
  /// out[i][j * step] = the sum over k of a[i][k] * b[j][k].
  void (*dots)(const MatrixProduct&, int64_t step);
};

struct F64PanelLoop {
  /// Like `accumulate` for a dense B of `width` columns, but from zero unless `resume`.
  void (*multiply)(const MatrixProduct&, bool resume);
  int width;
};

inline constexpr int64_t shortest_dot = 16;

/// Whether an f32 GEMM is quicker for reading B in place. Dot products round otherwise than packed weights
/// do.
bool streams_b(const GemmShape& shape, bool may_take_dots);

namespace in_place_gemm {

double nanoseconds(const GemmShape&);
int64_t measure_b(const MicroKernel&, int64_t rows, int64_t columns);
int64_t scratch_bytes(const GemmPlan&);
template <class T>
void multiply(const GemmBlock&, const GemmPanel&);

template <class T>
consteval MicroKernel describe(const char* name, Isa isa, WeightFormat weights, ElementType type, int rows,
                               int lanes) {
  return {.name = name,
          .isa = isa,
          .activations = type,
          .weights = weights,
          .layout = "none",
          .accumulator = type,
          .tile = {rows, 64, lanes},
          .blocking = {.row_unit = rows,
                       .narrow_row_unit = rows,
                       .min_rows = 264,
                       .max_rows = 264,
                       .a_element_bytes = sizeof(T),
                       .long_block_bytes = 0,
                       .column_tasks = 1,
                       .window_column_tasks = 1,
                       .joins_panels = true},
          .nanoseconds = nanoseconds,
          .measure_b = measure_b,
          .pack_b = nullptr,
          .scratch_bytes = scratch_bytes,
          .multiply = multiply<T>};
}

}  // namespace in_place_gemm
}  // namespace lissom
