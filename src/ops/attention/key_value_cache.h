// Caches of keys or values, which are [batch, heads, rows, size] and stay in their storage type.
#pragma once

#include <cstdint>

#include "kernels/attention/stored_rows.h"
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

/// A cache with `fresh` in place of its rows from `first` on. It may lie where `past` does, and may have a
/// further leading axis.
Operand overwritten_cache(Binding& op, const Operand& past, const Operand& fresh, int64_t first);

/// How a quantised cache holds its elements: as int8, or as two 4-bit values to a uint8 (see
/// NarrowRowKernels).
struct CacheQuantization {
  Operand quantized(Binding& op, const Operand& heads) const;

  int64_t bits;
  /// Row-major f32 of the shape [1, heads, 1, size].
  Operand scales;
};

/// What reads the rows of a cache of this type. Null for f32 and f64.
const RowKernels* narrow_row_kernels(ElementType type);

/// A whole cache in f32 or f64. `scales` and `recent` are optional: see Attending.
Operand widened_cache(Binding& op, const Operand& cache, const Operand& scales, const Operand& recent,
                      ElementType type);

/// How many of a sequence's last tokens a sliding cache holds. It evicts all that it can at once.
int64_t resident_tokens(int64_t tokens, int64_t capacity, int64_t window);

}  // namespace lissom
