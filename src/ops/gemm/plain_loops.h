// Matrix products and convolutions for what the vector kernels leave: f64, integers, and images of more than
// three dimensions.
#pragma once

#include "ops/conv/geometry.h"

namespace lissom {

/// Matrices of f64 or of 64-bit integers, which wrap. All three have the same batch; `out` is row-major.
void emit_plain_matmul(Binding& op, const Operand& a, const Operand& b, const Operand& out);

/// Binds a whole Conv or ConvTranspose node, in f64.
void bind_plain_convolution(Binding& op, const Window& window, bool transposed);

}  // namespace lissom
