// Loops that do nothing but reach the machine's limits.
#pragma once

#include <cstdint>

#include "kernels/simd/dispatch.h"

namespace lissom {

/// Each writes a result that depends on all of its work, so that none of it can be left out.
struct PeakKernels {
  /// Returns the number of operations. `value` is read too.
  int64_t (*multiply_add)(int64_t rounds, float* value);
  /// `count` is a multiple of 256.
  void (*read)(const float* source, int64_t count, float* result);
};

}  // namespace lissom
