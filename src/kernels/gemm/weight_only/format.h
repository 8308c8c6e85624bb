// Weights of 2, 4 or 8 bits. A weight is (quantised value - zero point) * scale, with a zero point and a
// scale for each block along a column.
#pragma once

#include <cstdint>

#include "lissom/element_type.h"

namespace lissom {

struct WeightOnlyFormat {
  int bits;
  int64_t block_size;  // a power of two, 16 or more
  int64_t blocks;      // in a column
  /// If not null, what each 4-bit value stands for before it is scaled. Then there are no zero points, and
  /// activations are not quantised.
  const float* codebook = nullptr;
  /// As they are packed: f32, f16 or bf16.
  ElementType scale_type = ElementType::f32, zero_point_type = ElementType::f32;

  int64_t depth() const { return blocks * block_size; }
  /// The 32-bit words in a column.
  int64_t words() const { return depth() * bits / 32; }
};

}  // namespace lissom
