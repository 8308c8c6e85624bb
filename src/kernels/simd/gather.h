// Loading a vector from scattered places. Only `.isa.cpp` files include this.
#pragma once

#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {

/// Lane i is `source[offsets[i]]`. The gather instructions are slower than single loads on many processors.
LISSOM_INLINE Floats gather(const float* source, const Ints& offsets) {
#define LISSOM_FOUR(i) \
  source[offsets[i]], source[offsets[(i) + 1]], source[offsets[(i) + 2]], source[offsets[(i) + 3]]
#if LISSOM_AVX512
  return Floats{LISSOM_FOUR(0), LISSOM_FOUR(4), LISSOM_FOUR(8), LISSOM_FOUR(12)};
#elif LISSOM_AVX2
  return Floats{LISSOM_FOUR(0), LISSOM_FOUR(4)};
#else
  return Floats{LISSOM_FOUR(0)};
#endif
#undef LISSOM_FOUR
}

/// 0, `step`, `2 * step` and so on for `count` lanes. The others repeat the last of these.
LISSOM_INLINE Ints spaced_offsets(int64_t count, int64_t step) {
  const Ints last = splat_int(static_cast<int32_t>(lesser<int64_t>(count, lanes) - 1));
  return select(lane_indices() < last, lane_indices(), last) * static_cast<int32_t>(step);
}

}  // namespace lissom::LISSOM_ISA
