// GEMM of f32 activations by weights of 2, 4 or 8 bits.
//
// Its micro-kernels take a GemmShape of dense matrices, whose depth is the format's.
// Of the epilogue they apply the bias. The quantised weights are packed as a matrix of 32-bit words, and the
// scales and the zero points as BlockValues. Each expert is packed alone, and they lie one after another.
#pragma once

#include <cstdint>

#include "kernels/gemm/plan.h"
#include "kernels/gemm/weight_only/block_values.h"
#include "kernels/gemm/weight_only/microkernel.h"

namespace lissom {

/// For packing words that lie as [columns][length].
inline WeightMatrix items_by_column(const void* source, int64_t columns, int64_t length) {
  return {{source, 1, length}, ElementType::u32, length, columns};
}

/// A packed matrix without a codebook, for those who look up its columns.
struct PackedWeightOnlyMatrix {
  void dequantize_column(float* target, int64_t column) const;

  const MicroKernel& packer;
  WeightOnlyFormat format;
  int64_t columns;
  const uint32_t* quantized;
  const std::byte *scales, *zero_points;  // the latter may be null
};

}  // namespace lissom
