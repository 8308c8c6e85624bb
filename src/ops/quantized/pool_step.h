// Emitting the step that pools 8-bit values.
#pragma once

#include "kernels/conv/int8_pool.h"
#include "ops/conv/geometry.h"

namespace lissom {

/// Whether Int8Pool takes an image of bytes as it lies. It is of no use for others.
bool suits_int8_pool(const Operand& image, const Window& window);

/// `out` is dense and channels-last: quantised values for a maximum, and f32 for an average.
void emit_int8_pool(Binding& op, DepthwiseKind kind, const Operand& image, const QuantParams& quant,
                    const Window& window, const Operand& out);

}  // namespace lissom
