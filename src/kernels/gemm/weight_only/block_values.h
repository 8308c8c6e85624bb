// The scales or the zero points of blockwise weights, packed in the narrowest type that holds them exactly.
#pragma once

#include <cstdint>

#include "base/function.h"
#include "kernels/gemm/microkernel.h"

namespace lissom {

/// A value for each block of each column.
struct BlockValues {
  /// bf16 or f16 if that loses nothing, and otherwise f32. A quantiser that divides a block's extreme by a
  /// power of two gives scales as narrow as the checkpoint, whatever type the model stores them in.
  ElementType narrowest_type() const;

  static int64_t packed_bytes(const MicroKernel& packer, int64_t columns, int64_t blocks, ElementType type);
  int64_t packed_bytes(ElementType type) const { return packed_bytes(packer, columns, blocks, type); }
  /// As [panel][block][column].
  void pack(void* packed, ElementType type) const;

  const MicroKernel& packer;
  int64_t columns, blocks;
  /// Writes [count][blocks] for the columns from `first` on.
  FunctionRef<void(float* values, int64_t first, int64_t count)> read;
};

}  // namespace lissom
