// Vector loops for integers and f64, in their own types. They are optional: where there is none, elements
// widen to a lane type and take a plain loop.
#pragma once

#include "kernels/elementwise/block.h"
#include "kernels/reduce/reduction.h"

namespace lissom {

/// The first part of a conversion.
struct ConversionStep {
  ElementType type;                  // of its result
  BlockFunction function = nullptr;  // null if it has no loop here
};

/// Each function that returns a loop returns null if there is none.
struct TypedKernels {
  /// Integers wrap around, and min and max keep a NaN from either side. Of integers, only i32 has a
  /// division. It truncates, and a zero divisor gives any value.
  BlockFunction (*binary)(Binary operation, ElementType type);
  bool (*has_zero)(const int32_t* values, int64_t count);
  /// On f64, within 4 ulp.
  BlockFunction (*unary)(Unary function);
  /// Integers have no `less_or_equal`.
  BlockFunction (*compare)(Comparison comparison, ElementType type);
  /// For types of 32 and 64 bits. A count that is negative, or not below the width, shifts all bits out.
  BlockFunction (*shift)(bool left, ElementType type);
  /// a ? b : c.
  BlockFunction (*select)(size_t element_size);

  /// Steps lead to what `convert` gives. The types differ.
  ConversionStep (*convert)(ElementType from, ElementType to);
  /// From f32 or f64 to i32, u32 or i64, as Cast does.
  BlockFunction (*truncate)(ElementType from, ElementType to);

  /// The same, but quicker at repeating elements that do not have 4 bytes.
  decltype(BlockKernels::gather) gather;

  /// As in ReductionKernels, without the divisor. Results have the elements' type.
  ReductionFunction (*reduce)(Reduction reduction, ElementType type, bool each_row);
};

/// Null for the portable set. AVX-512 shares the loops of AVX2, most of which wait for memory.
const TypedKernels* typed_kernels();

}  // namespace lissom
