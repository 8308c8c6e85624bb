#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "lissom/tensor.h"

namespace lissom {

/// Allocates a graph's outputs. When the caller lets go of a large one, its memory waits for a later run:
/// the heap would return it to the system, and faulting it in again can take longer than a decoder's step.
/// It keeps at most one block for each output.
class OutputRecycler {
 public:
  Tensor make(size_t output, ElementType type, const Shape& shape);

 private:
  struct Spare;

  void drop_spares(size_t capacity);

  std::vector<std::shared_ptr<Spare>> spares_;  // by output
};

}  // namespace lissom
