// Functions of one f32 value, over a tile.
#pragma once

#include <cstdint>

#include "kernels/elementwise/vector_operation.h"
#include "kernels/simd/dispatch.h"

namespace lissom {

struct UnaryKernels {
  /// Strides are between rows, in elements. The target may be the source itself, but must not otherwise
  /// overlap it. A result does not depend on the element's position.
  void (*apply)(const UnaryOperation& operation, float* target, int64_t target_stride, const float* source,
                int64_t source_stride, int64_t rows, int64_t columns);
};

}  // namespace lissom
