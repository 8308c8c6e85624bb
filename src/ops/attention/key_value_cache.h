// GroupQueryAttention's cache of keys or values, which is [batch, heads, rows, size].
#pragma once

#include "ops/core/binding.h"

namespace lissom {

/// The rows of one sequence's cache.
struct CacheUpdate {
  int64_t first;  // of the past's rows that are kept
  int64_t kept;
  int64_t added;  // of the new ones, after those
};

/// A cache of `rows`, by a CacheUpdate for each sequence. Either `past` or `fresh` may be absent. Unless
/// the result lies where the past does, which `may_append` allows, its unused rows are zeros.
Operand updated_cache(Binding& op, const Operand& past, Operand fresh, Ref updates, int64_t rows,
                      bool may_append = false);

/// How a quantised cache holds its elements: as int8, or as two codes to a uint8, the first in the low bits.
struct CacheQuantization {
  Operand encode(Binding& op, const Operand& heads) const;
  /// To f32.
  Operand decode(Binding& op, const Operand& cache) const;

  int64_t bits;
  /// Broadcasts to the heads.
  Operand scales;
};

/// How many of a sequence's last tokens a sliding cache holds. It evicts all that it can at once.
int64_t resident_tokens(int64_t tokens, int64_t capacity, int64_t window);

}  // namespace lissom
