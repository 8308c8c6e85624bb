// Sparing a dilated convolution the taps that lie in the padding, which may be most of them.
#pragma once

#include "kernels/gemm/shape.h"
#include "lissom/tensor.h"

namespace lissom {

/// Lets a GEMM skip its padding, where that pays.
using PaddingSkipper = void (*)(GemmShape&);

/// For weights in f32, f16 or bf16. Null unless all are finite, since zero times any other is NaN.
PaddingSkipper padding_skipper(const Tensor& weights);

}  // namespace lissom
