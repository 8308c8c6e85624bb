// The seed of random operators that have none of their own.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/arithmetic.h"

namespace lissom {

/// 0 until set_random_seed(), and such operators then start from the clock.
inline std::atomic<uint64_t> random_seed = 0;

/// Reaches the sessions that are created afterwards.
inline void set_random_seed(int64_t seed) { random_seed = mix(0, static_cast<uint64_t>(seed)) | 1; }

}  // namespace lissom
