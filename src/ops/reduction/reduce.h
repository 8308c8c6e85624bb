// Reducing any axes of a strided tensor: the building block of reductions, softmax and normalisation.
#pragma once

#include "kernels/reduce/reduction.h"
#include "ops/core/binding.h"

namespace lissom {

/// One flag per axis.
using AxisSet = SmallVector<bool, 16>;

/// The axes from `first` up to, but without, `last`.
AxisSet axis_range(size_t first, size_t last, size_t rank);

/// The result has the axis order of `x`, with size 1 along the reduced axes. It has the lane type, but the
/// extremes of integers may keep their own. Work is split by shape alone, so the thread count does not
/// change it.
Operand reduce(Binding& binding, Reduction reduction, const Operand& x, const AxisSet& axes);
/// The same for the mean. That of integers is truncated.
Operand average(Binding& binding, const Operand& x, const AxisSet& axes);

/// A dense tensor seen as [outer, length, inner] around some of its axes.
struct Lines {
  Operand x;
  Shape order;  // of its axes in memory
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// Around the axes from `first` up to `last`, in the lane type. It keeps the axis order where it can, but
/// makes those axes the innermost if asked to.
Lines lines_along(Binding& binding, const Operand& x, size_t first, size_t last, bool innermost = false);

}  // namespace lissom
