// Convolutions for what the vector kernels leave: f64, and images of more than three dimensions.
#pragma once

#include "ops/conv/geometry.h"

namespace lissom {

/// Binds a whole Conv or ConvTranspose node, in f64.
void bind_plain_convolution(Binding& op, const Window& window, bool transposed);

}  // namespace lissom
