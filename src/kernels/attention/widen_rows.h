// Reading a key-value cache in its storage type, a few rows at a time.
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

/// Writes the rows as a dense f32 matrix.
using WidenRows = void (*)(float* out, const StoredRows&);

/// What is added to a 4-bit value, so that it is stored without a sign.
inline constexpr int int4_zero_point = 8;

struct WidenRowsKernels {
  WidenRows f16, bf16, int8;
  /// Two values to a byte, the first in the low bits. The number of columns is even.
  WidenRows int4;
};

}  // namespace lissom
