// Converting between numeric element types.
#pragma once

#include <cstdint>

#include "lissom/tensor.h"

namespace lissom {

/// Converts `count` consecutive elements as ONNX's Cast does by default. Neither type is a string or
/// complex, unless both are the same. The source may be unaligned.
void convert(void* target, ElementType target_type, const void* source, ElementType source_type,
             int64_t count);

/// The tensor itself if it has the type and is aligned, or else a converted copy.
Tensor converted(const Tensor& tensor, ElementType type);

}  // namespace lissom
