// Weighted sums of pixels: the inner loop of every kind of interpolation.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lissom/element_type.h"

namespace lissom {

struct Sample {
  int64_t offset;  // of a pixel in the source, in elements
  double weight;
};

/// Writes `count` consecutive pixels of `width` elements. Each is the sum of its own `taps_each` taps.
using Blend = void (*)(void* target, const void* source, const Sample* taps, int64_t count, int64_t taps_each,
                       int64_t width);

struct BlendKernels {
  Blend floats;
};

/// For f32 or f64.
Blend blend_kernel(ElementType type);

}  // namespace lissom
