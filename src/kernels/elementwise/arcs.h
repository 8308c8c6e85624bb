// The inverse trigonometric functions of f32. They lie apart, so that a slim build links them only if used.
#pragma once

#include "kernels/elementwise/block.h"

namespace lissom {

/// Within 3 ulp.
struct ArcKernels {
  BlockFunction sine;
  BlockFunction cosine;
  BlockFunction tangent;
};

}  // namespace lissom
