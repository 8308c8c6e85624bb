// Reading keys and values where they lie, in their storage type.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lissom {

/// The elements of a row are consecutive, at any alignment.
struct StoredRows {
  const std::byte* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;       // in bytes
  const float* scales;  // one for each column of quantised rows
};

/// What is added to a 4-bit value, so that it is stored without a sign.
inline constexpr int int4_zero_point = 8;

/// Narrow rows can be multiplied only if their length is a multiple of this.
inline constexpr int64_t narrow_row_unit = 16;

/// Some vectors with their results, each a row of floats.
struct RowOperands {
  int64_t count;
  const float* in;
  int64_t in_stride;
  float* out;
  int64_t out_stride;
};

/// The kernels of one storage type. `kernels<RowKernels>()` gives those of f32.
struct RowKernels {
  /// out[i] = the sum over j of rows[i][j] * in[j].
  void (*dot)(const RowOperands&, const StoredRows& rows);
  /// out[j] += the sum over i of in[i] * rows[i][j].
  void (*accumulate)(const RowOperands&, const StoredRows& rows);
  /// Writes the rows as a dense f32 matrix. Null for f32.
  void (*widen)(float* out, const StoredRows&) = nullptr;
};

struct NarrowRowKernels {
  RowKernels f16, bf16, int8;
  /// Two values to a byte, the first in the low bits. The number of columns is even.
  RowKernels int4;
};

}  // namespace lissom
