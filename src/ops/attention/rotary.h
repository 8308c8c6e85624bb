// Rotary position embedding.
#pragma once

#include "ops/attention/heads.h"

namespace lissom {

struct Rotation {
  /// Of any floating-point types, and [positions, pairs]. Elements of a head beyond the pairs stay as they
  /// are.
  Operand cosines, sines;
  /// Integers of 64 bits that broadcast to [batch, length].
  Operand positions;
  /// Whether each token's index in its sequence is added to its position.
  bool consecutive = false;
  /// Whether a pair is two neighbours, rather than one element from each half.
  bool interleaved = false;
};

/// Returns f32 heads.
Operand rotated(Binding& op, const Operand& heads, const Rotation& rotation);

}  // namespace lissom
