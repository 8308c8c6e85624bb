// The inner loops of pooling over 8-bit values, which make one channels-last pixel.
#pragma once

#include "kernels/quantize/quant_params.h"

namespace lissom {

/// The part of a window that lies inside the image. It may be empty.
struct Int8PoolWindow {
  const uint8_t* corner;
  int64_t counts[3];
  int64_t steps[3];
  int64_t channels;
  QuantParams quant;
};

struct Int8PoolKernels {
  void (*maximum)(uint8_t* out, const Int8PoolWindow&);
  /// The sum of the real values, from that of the quantised values, which must fit in 32 bits.
  void (*average)(float* out, const Int8PoolWindow&, float divisor);
};

}  // namespace lissom
