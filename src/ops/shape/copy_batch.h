// What the operators that assemble a tensor from pieces share.
#pragma once

#include <vector>

#include "kernels/copy/strided_copy.h"
#include "ops/core/binding.h"

namespace lissom {

/// Copies that run as one step, in any order: none may write what another reads or writes.
class CopyBatch {
 public:
  /// The source is broadcast to the target's shape.
  void add(const Operand& target, const Operand& source);
  /// Emits the step, if there is anything to copy.
  void emit(Binding& op);

 private:
  struct Copy {
    StridedCopy plan;
    Ref target;
    Ref source;
  };

  std::vector<Copy> copies_;
  double bytes_ = 0;
};

/// A constant of rank 0 that is zero, false or the empty string.
Operand zero_of(Binding& op, ElementType type);

/// Cuts each axis i into `outer[i]` blocks, as two axes: which block, and where in it.
Operand in_blocks(const Operand& operand, const Shape& outer);

}  // namespace lissom
