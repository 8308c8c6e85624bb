#include "kernels/gemm/epilogue.h"

#include "kernels/elementwise/unary.h"

namespace lissom {

void apply_activation(Isa isa, const UnaryOperation& activation, float* tile, int64_t rows, int64_t columns,
                      int64_t row_stride) {
  if (activates_in_registers(activation)) return;
  if (row_stride == columns) {
    columns *= rows;
    rows = 1;
  }
  kernels<UnaryKernels>(isa).apply(activation, tile, row_stride, tile, row_stride, rows, columns);
}

}  // namespace lissom
