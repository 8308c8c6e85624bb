// The 8-bit GEMM's inner loops, which multiply rows of bytes by one panel of signed bytes.
//
// A panel is `panel_width` columns. It starts with a header, and then holds a quad (four consecutive
// bytes of a column) for each column in turn, quad after quad. Zeros pad both directions.
//
// Without VNNI, x86 is quickest when it sums products in 16 bits first, which may overflow. So a panel
// then ends with a list that sorts its rows of quads by how many products are sure to fit, whatever A holds.
#pragma once

#include <cstddef>

#include "kernels/gemm/int8/requantization.h"
#include "kernels/gemm/microkernel.h"

namespace lissom {

struct ByteMatrix {
  const uint8_t* data;
  int64_t row_stride;
  int64_t column_stride;
  bool is_signed;
};

/// What a row adds to the terms of the columns.
struct RowTerms {
  uint32_t zero_point;  // beyond the one in ColumnTerms::start
  /// Of a - its zero point. It matters only where B's zero point is not the middle of its range.
  uint32_t centred_sum;
};

/// Makes the sums of some rows, [rows][panel_width], from those in `start`.
struct Int8PanelGemm {
  int64_t rows;
  int64_t columns;
  int64_t quads;
  const uint8_t* a;  // rows of whole quads
  int64_t a_stride;
  const std::byte* panel;
  const uint32_t* start;
  uint32_t* sums;
  /// Prefetching goes on from this address, and moves by `step` bytes for each quad of each tile.
  uintptr_t ahead;
  uintptr_t step;
};

/// Makes a panel of up to `panel_width` columns. Unsigned values lose 128.
using PackInt8Panel = void (*)(std::byte* panel, const ByteMatrix& source, int64_t depth, int64_t columns);

/// What the 8-bit micro-kernels and depthwise kernels of a vector set share.
struct Int8GemmKernels {
  int panel_width;
  int header_bytes;
  PackInt8Panel pack_without_list;

  /// For a panel that holds `columns` of the epilogue's from `first` on.
  void (*describe_columns)(ColumnTerms&, const std::byte* panel, const Int8Epilogue&, int32_t a_zero_point,
                           int64_t first, int64_t columns);
  void (*subtract_row_terms)(uint32_t* sums, const ColumnTerms&, const RowTerms*, int64_t rows);
  /// For results in i32 and f32, but for an activation other than a clamp.
  void (*write)(const Int8Tile&);

  /// If `flips`, bytes change between signed and unsigned.
  void (*copy_rows)(uint8_t* target, int64_t target_stride, const uint8_t* source, int64_t source_stride,
                    int64_t rows, int64_t length, bool flips);
  /// Adds the first `length` bytes of each row of whole quads, one or more, to its `centred_sum`.
  void (*sum_rows)(RowTerms*, const uint8_t* a, int64_t stride, int64_t rows, int64_t length, bool is_signed);
};

struct Int8MicroKernel : MicroKernel {
  const Int8GemmKernels* shared;
  bool takes_signed_rows;
  int list_bytes;  // for each row of quads
  PackInt8Panel pack_panel;
  void (*multiply_panel)(Int8PanelGemm&);
};

namespace int8_gemm {

inline constexpr int row_unit = 12;  // a multiple of every tile's height
/// The rows whose sums wait in the first cache to meet the epilogue together.
inline constexpr int strip_rows = 4 * row_unit;

double nanoseconds(const GemmShape&);
int64_t measure_b(const MicroKernel&, int64_t rows, int64_t columns);
void pack_b(const MicroKernel&, void* packed, const WeightMatrix&);
int64_t scratch_bytes(const GemmPlan&);
void prepare_a(const GemmBlock&);
void multiply(const GemmBlock&, const GemmPanel&);

consteval MicroKernel describe(const char* name, Isa isa, CpuFeatures needs, const char* layout,
                               TileShape tile) {
  return {.name = name,
          .isa = isa,
          .needs = needs,
          .activations = ElementType::u8,
          .weights = WeightFormat::int8,
          .layout = layout,
          .accumulator = ElementType::i32,
          .tile = tile,
          .blocking = {.row_unit = row_unit,
                       .narrow_row_unit = row_unit,
                       .min_rows = 2 * strip_rows,
                       .max_rows = 8 * strip_rows,
                       .a_element_bytes = 1,
                       .resident_b_bytes = 256 << 10,
                       .short_block_bytes = 96 << 10,
                       .long_block_bytes = 240 << 10,
                       .column_tasks = 4,
                       .window_column_tasks = 1},  // since each task gathers its rows anew
          .nanoseconds = nanoseconds,
          .measure_b = measure_b,
          .pack_b = pack_b,
          .scratch_bytes = scratch_bytes,
          .prepare_a = prepare_a,
          .multiply = multiply};
}

}  // namespace int8_gemm
}  // namespace lissom
