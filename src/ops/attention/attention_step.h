// Emitting the step that runs the attention kernel.
#pragma once

#include "kernels/attention/attention_shape.h"
#include "ops/core/binding.h"

namespace lissom {

/// Each operand is a stack of matrices, whose leading axes broadcast to those of `out`. Keys and values have
/// a row each, and masks broadcast to the scores. Masks may have any strides, and those that are added any
/// type; the others must be as the kernel reads them.
///
/// Of `shape`, the sizes and strides are filled in from the operands.
void emit_attention(Binding& op, AttentionShape shape, PerOperand<Operand> operands);

/// A dense f32 temporary for the result, whose axes lie as those of `q` do, with the last innermost. Heads
/// that were split from one matrix then join into one again without a copy.
Operand result_like(Binding& op, const Operand& q, const Shape& shape);

}  // namespace lissom
