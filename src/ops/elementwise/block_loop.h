// The one iteration behind all element-wise operators: strided, broadcasting and threaded.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/elementwise/typed.h"
#include "ops/core/binding.h"

namespace lissom {

/// Null if the build or the instruction set has none.
const TypedKernels* typed_loops();

/// Slot 0 is a block of the target. The sources follow, and then the registers.
struct Instruction {
  BlockFunction function;
  BlockSettings settings;
  uint32_t result;
  uint32_t arguments[3];
};

struct BlockCode {
  SmallVector<Instruction, 2> instructions;  // only the last writes the target
  uint32_t register_count = 0;
  uint32_t element_size = 1;  // the largest in any slot
  float nanoseconds = 0;      // per element
};

/// The axis order that suits a result of this shape: that of the largest source.
Shape preferred_order(const Shape& shape, std::span<const Operand> sources);

/// Emits a step that runs the code over blocks that fit the L1 cache. The target is dense with its axes in
/// `order`, and the sources broadcast to its shape.
void emit_block_loop(Binding& binding, const Operand& target, const Shape& order,
                     std::span<const Operand> sources, BlockCode code);

}  // namespace lissom
