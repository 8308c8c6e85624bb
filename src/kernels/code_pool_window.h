// The inner loops of pooling over 8-bit codes, which make one channels-last pixel.
#pragma once

#include "kernels/coding.h"

namespace lissom {

/// The part of a window that lies inside the image. It may be empty.
struct CodeWindow {
  const uint8_t* corner;
  int64_t counts[3];
  int64_t steps[3];
  int64_t channels;
  Coding coding;
};

struct CodePoolKernels {
  void (*maximum)(uint8_t* out, const CodeWindow&);
  /// The sum of the real values, from that of the codes, which must fit in 32 bits.
  void (*average)(float* out, const CodeWindow&, float divisor);
};

}  // namespace lissom
