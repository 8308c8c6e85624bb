// The loops that keep a statically quantised network in 8-bit values from one GEMM to the next.
#pragma once

#include "kernels/elementwise/block.h"
#include "kernels/gemm/int8/requantization.h"

namespace lissom {

/// For the sum or the product of two tensors of quantised values.
struct BinaryQuantParams {
  QuantParams a, b, result;
};

struct Int8ElementwiseKernels {
  /// Writes a tile whose result is bytes.
  void (*requantize)(const Int8Tile&);

  /// The settings' `data` is a table of 256 bytes.
  BlockFunction look_up;
  /// To the bit as DequantizeLinear, the operation and QuantizeLinear. The settings' `data` is
  /// BinaryQuantParams.
  BlockFunction add;
  BlockFunction multiply;
};

}  // namespace lissom
