// The 8-bit product's inner loops, which multiply rows of unsigned bytes by one panel of signed ones.
//
// A panel is `panel_width` columns. It starts with a header, and then holds a quad (four consecutive
// bytes of a column) for each column in turn, quad after quad. Zeros pad both directions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/byte_dot.h"
#include "lissom/element_type.h"

namespace lissom {

struct ByteMatrix {
  const uint8_t* data;
  int64_t row_stride;
  int64_t column_stride;
  bool is_signed;
};

/// One value for each row or column, or with a stride of 0 one for all.
template <class T>
struct Spread {
  const T* data = nullptr;
  int64_t stride = 0;
};

/// What becomes of the exact sums of (a - a's zero) * (b - b's zero), by the result's type:
///   i32     sum + integer bias
///   f32     (sum + integer bias) * scale + bias + residual
///   i8, u8  saturate(round((sum + integer bias) * scale) + zero)
/// where the scale is row scale * (factor * column scale / divisor). Absent parts are null.
struct IntegerFinish {
  ElementType type = ElementType::i32;
  bool b_is_signed = true;
  Spread<uint8_t> column_zeros;  // in B's type
  Spread<float> column_scales;
  const int32_t* integer_bias = nullptr;
  const float* bias = nullptr;
  float factor = 1;
  float divisor = 1;
  float zero = 0;
};

/// What the finish needs to know of a row.
struct RowTerms {
  uint32_t zero;
  uint32_t centred_sum;  // of a - zero; it matters only where B's zero is not the middle of its range
  float scale;
};

struct IntegerPanelProduct {
  int64_t rows;
  int64_t quads;
  const uint8_t* a;  // rows of whole quads
  int64_t a_stride;
  const RowTerms* row_terms;
  const std::byte* panel;

  // The panel's place among the columns of the finish, of `out` and of `residual`.
  int64_t column;
  int64_t columns;
  const IntegerFinish* finish;
  void* out;
  const float* residual;
  int64_t out_stride;  // also the residual's
};

struct IntegerPanelKernels {
  int panel_width;
  int header_bytes;
  /// Makes a panel of up to `panel_width` columns. Unsigned values lose 128.
  void (*pack)(std::byte* panel, const ByteMatrix& source, int64_t depth, int64_t columns);
  /// Exact whatever the ByteDot: `pairwise` is used only where the panel's values allow it.
  void (*multiply)(const IntegerPanelProduct&, ByteDot);
  /// Adds 128 to signed bytes.
  void (*make_unsigned)(uint8_t* bytes, int64_t count);
  uint32_t (*sum_bytes)(const uint8_t* source, int64_t count);
};

}  // namespace lissom
