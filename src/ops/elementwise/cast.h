// Conversion as the Cast operator does it, for the operators whose results must match it.
#pragma once

#include "ops/elementwise/program.h"

namespace lissom {

/// As Program::convert, but for what ONNX leaves undefined, which follows ONNX Runtime on x86 everywhere: a
/// float that an integer type cannot hold gives the lowest int32 or int64, of which narrower types keep the
/// low bits.
Term cast(Term x, ElementType type, ConvertOptions options = {});

}  // namespace lissom
