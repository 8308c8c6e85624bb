// Matrix products in f64 and in integers, which wrap. A slim build may lack them.
#pragma once

#include "ops/core/binding.h"

namespace lissom {

/// Matrices or stacks of them, of any type that is not computed in f32. `out` is row-major, and in f64 or
/// integers of 32 or 64 bits. The batches of the others broadcast to its.
void emit_wide_matmul(Binding& op, const Operand& a, const Operand& b, const Operand& out);

/// Binds a Gemm node, whose matrices are given untransposed. `c` may be absent.
void bind_wide_gemm(Binding& op, const Operand& a, const Operand& b, const Operand& c);

}  // namespace lissom
