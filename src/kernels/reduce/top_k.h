#pragma once

#include <cstdint>

#include "base/function.h"
#include "lissom/element_type.h"

namespace lissom {

/// A candidate. Keys are ordered as their elements, whatever the type.
struct Ranked {
  uint64_t key;
  int64_t index;
};

/// Puts the k largest (or smallest) of `count` elements first in `ranking`, in order, which has room for
/// `ranking_size` entries. The type is f32, f64, i64 or u64. Of equal elements the earlier comes first,
/// and a NaN is larger than all numbers. `progress` hears of each few milliseconds of work, and may throw.
void top_k(Ranked* ranking, const void* elements, ElementType type, int64_t count, int64_t k, bool largest,
           FunctionRef<void(int64_t operations)> progress);

/// For 1 <= k <= count.
constexpr int64_t ranking_size(int64_t count, int64_t k) {
  return count < 2 * k + 64 ? count + 1 : 2 * k + 64;
}

/// A key for each element of a type that top_k takes. Both zeros have one key, as have all NaNs.
void order_keys(uint64_t* keys, const void* elements, ElementType type, int64_t count);

}  // namespace lissom
