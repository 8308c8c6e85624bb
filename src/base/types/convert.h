// Converting between numeric element types.
#pragma once

#include <cstdint>

#include "lissom/tensor.h"

namespace lissom {

/// Cast's attributes, which concern only the 8-bit floats.
struct ConvertOptions {
  enum class Rounding : uint8_t { up, down, nearest };

  bool saturate = true;              // too large a value gives the largest one, not infinity or NaN
  Rounding rounding = Rounding::up;  // for f8e8m0
};

/// Converts `count` consecutive elements as ONNX's Cast does by default. Neither type is a string or
/// complex, unless both are the same. The source may be unaligned.
///
/// Floats are rounded once, to the nearest even. An integer keeps its low bits. A float becomes an integer
/// by truncation, and NaN gives 0; it is clamped to the target's range, widened to hold all of int32
/// (int64 for u64), and then keeps its low bits. Beyond the range of a 4- or 2-bit integer it gives 0, as
/// in ONNX's reference.
void convert(void* target, ElementType target_type, const void* source, ElementType source_type,
             int64_t count, ConvertOptions options = {});

/// The tensor itself if it has the type and is aligned, or else a converted copy.
Tensor converted(const Tensor& tensor, ElementType type);

}  // namespace lissom
