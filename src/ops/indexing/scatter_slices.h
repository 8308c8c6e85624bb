// The one scatter behind ScatterND, ScatterElements, TensorScatter and MaxUnpool.
#pragma once

#include "ops/core/binding.h"

namespace lissom {

enum class ScatterReduction { none, add, mul, max, min, mean };

/// Makes the first output `base`, broadcast to its shape, with slices of `updates` written or reduced
/// into it. Output and updates are read as lists of equally long slices, and dense int64 `positions` has
/// the place in the output of each update. One that lies outside is an error.
void emit_scatter(Binding& op, const Operand& base, const Operand& positions, const Operand& updates,
                  ScatterReduction reduction);

}  // namespace lissom
