// The instructions of element-wise programs: functions over short, dense blocks of elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/types/convert.h"
#include "kernels/elementwise/vector_operation.h"
#include "kernels/simd/dispatch.h"

namespace lissom {

/// The constant parameters of an instruction. Each function reads those that concern it.
struct BlockSettings {
  UnaryOperation unary;
  ElementType from = ElementType::undefined;  // the type of the first argument
  ElementType to = ElementType::undefined;    // the type of the result
  ConvertOptions conversion;
  const void* data = nullptr;  // further parameters, which must outlive the step
};

/// The result may be one of the arguments, if their elements have the same size.
struct Block {
  void* result;
  const void* arguments[3];
  int64_t count;
  const BlockSettings& settings;
};

using BlockFunction = void (*)(const Block&);

enum class Comparison : uint8_t { equal, less, less_or_equal };
enum class Bitwise : uint8_t { both, either, different };

/// The bytes after a gathered block that `gather` may overwrite.
inline constexpr size_t gather_slack = 64;

struct BlockKernels {
  // On f32.
  BlockFunction unary;
  BlockFunction binary[8];     // by Binary; min and max keep a NaN from either side
  BlockFunction multiply_add;  // a * b + c, rounded twice as by two operations

  /// Between f16 and f32, as `convert` does. Null in a set that has no instructions for it.
  BlockFunction widen_f16;
  BlockFunction narrow_f16;

  /// By Comparison. They give booleans.
  BlockFunction compare_f32[3];

  /// By Bitwise, on integers or booleans of any size.
  BlockFunction bitwise[3];
  /// a ? b : c, for elements of 1, 2, 4, 8 and 16 bytes.
  BlockFunction select[5];

  /// Copies a strided tile to a dense block. Strides are in elements, and may be zero or negative.
  void (*gather)(void* block, const void* source, size_t element_size, int64_t rows, int64_t columns,
                 int64_t row_stride, int64_t column_stride);
};

}  // namespace lissom
