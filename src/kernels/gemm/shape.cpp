#include "kernels/gemm/shape.h"

namespace lissom {

GemmShape GemmShape::of_matrices(int64_t rows, int64_t depth, int64_t columns) {
  return {.grid = {1, 1, 1, rows},
          .depth = depth,
          .columns = columns,
          .a_steps = {0, 0, 0, depth},
          .out_steps = {0, 0, 0, columns}};
}

int64_t GemmShape::batch_count() const {
  int64_t count = 1;
  for (const BatchAxis& axis : batch) count *= axis.count;
  return count;
}

double GemmShape::operations() const {
  return 2.0 * static_cast<double>(batch_count() * groups * rows() * columns) * static_cast<double>(terms());
}

}  // namespace lissom
