// What becomes of the sums of 8-bit GEMMs and depthwise convolutions.
#pragma once

#include <cstdint>

#include "kernels/elementwise/vector_operation.h"
#include "kernels/quantize/quant_params.h"
#include "lissom/element_type.h"

namespace lissom {

/// One value for each row or column, or with a stride of 0 one for all.
template <class T>
struct Spread {
  const T* data = nullptr;
  int64_t stride = 0;
};

/// Reals become quantised values. Residuals, if any, are then added as QLinearAdd does, and last comes the
/// table.
struct Requantization {
  QuantParams product;
  QuantParams residual;
  QuantParams sum;
  const uint8_t* table = nullptr;  // from each stored byte to another
};

struct Int8Tile;

/// With `exact` as the sum of (a - a's zero point) * (b - b's zero point), plus the integer bias, the result
/// is by type:
///   i32     exact
///   f32     activation(exact * scale + bias + residual)
///   i8, u8  the requantisation of exact * scale + bias
/// where the scale is row scale * (factor * column scale). Absent parts are null.
struct Int8Epilogue {
  ElementType type = ElementType::i32;
  bool b_is_signed = true;
  Spread<uint8_t> column_zero_points;  // in B's type
  Spread<float> column_scales;
  const int32_t* integer_bias = nullptr;
  const float* bias = nullptr;
  float factor = 1;
  UnaryOperation activation;
  Requantization requantization;
  /// Int8ElementwiseKernels::requantize, if the result is bytes. Programs without such results so need not
  /// link it.
  void (*requantize)(const Int8Tile&) = nullptr;
};

inline constexpr int widest_panel = 64;

/// An epilogue for the columns of one panel.
struct alignas(64) ColumnTerms {
  uint32_t start[widest_panel];  // of the sums: the integer bias, less A's zero point times the column's sum
  uint32_t sums[widest_panel];
  uint32_t zero_points[widest_panel];  // as packed
  // For a result in bytes, these two are in units of its scale.
  float scales[widest_panel];
  float biases[widest_panel];
};

/// Exact sums for some rows and one panel, on their way out. Strides are in elements.
struct Int8Tile {
  const Int8Epilogue* epilogue;
  const ColumnTerms* terms;
  const uint32_t* sums;  // [rows][panel width]
  int64_t rows;
  int64_t columns;
  const float* row_scales;  // or null
  void* out;
  int64_t out_stride;
  const void* residual;  // or null; f32, or bytes like the result
  int64_t residual_stride;
};

}  // namespace lissom
