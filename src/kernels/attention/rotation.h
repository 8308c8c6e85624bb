// The loop of a rotary embedding.
#pragma once

#include <cstdint>

#include "kernels/simd/dispatch.h"

namespace lissom {

struct RotationKernels {
  /// Turns the pairs (x[i], x[pairs + i]) by the angles with these cosines and sines.
  void (*rotate)(float* out, const float* x, const float* cosines, const float* sines, int64_t pairs);
};

}  // namespace lissom
