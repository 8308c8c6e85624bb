// Emitting the step that pools 8-bit codes.
#pragma once

#include "kernels/code_pool.h"
#include "ops/product/geometry.h"

namespace lissom {

/// Whether CodePool takes an image of bytes as it lies. It is of no use for others.
bool suits_code_pool(const Operand& image, const Window& window);

/// `out` is dense and channels-last: codes for a maximum, and f32 for an average.
void emit_code_pool(Binding& op, StencilKind kind, const Operand& image, const Coding& coding,
                    const Window& window, const Operand& out);

}  // namespace lissom
