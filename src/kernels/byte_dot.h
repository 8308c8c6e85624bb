// The ways to sum products of unsigned and signed bytes, four to a lane.
#pragma once

#include "base/cpu.h"

namespace lissom {

/// From slowest to fastest. Where a set lacks one, its kernels use the one before.
enum class ByteDot {
  widening,
  /// Sums two products in 16 bits first, so it is exact only for operands known to be small.
  pairwise,
  vnni,
};

inline ByteDot best_byte_dot(Isa isa) {
  return isa == Isa::avx512 && has_vnni() ? ByteDot::vnni : ByteDot::pairwise;
}

}  // namespace lissom
