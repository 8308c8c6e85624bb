// What GEMMs and depthwise convolutions do to their sums:
// activation((sum + shift) * scale + bias + residual). Each step rounds, as the node that it stands for
// would.
#pragma once

#include <cstdint>

#include "base/os/cpu.h"
#include "kernels/elementwise/vector_operation.h"

namespace lissom {

struct Epilogue {
  const float* scale = nullptr;  // one for each column, or null
  const float* bias = nullptr;   // likewise
  UnaryOperation activation;
  const float* shift = nullptr;  // like the scale, and null without one
};

/// Applies an activation in place, unless it is a clamp: kernels apply that in their registers.
void apply_activation(Isa isa, const UnaryOperation& activation, float* tile, int64_t rows, int64_t columns,
                      int64_t row_stride);

inline bool activates_in_registers(const UnaryOperation& activation) {
  return activation.function == Unary::identity || activation.function == Unary::clamp;
}

}  // namespace lissom
