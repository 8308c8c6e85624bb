// A depthwise convolution along a sequence, which continues from the samples before it.
#pragma once

#include <cstdint>

#include "kernels/simd/dispatch.h"

namespace lissom {

/// Everything is in rows of consecutive channels. Strides are between rows.
struct CausalRows {
  /// The outputs to compute. If they replace the samples, later ones must be computed first.
  int64_t begin, end;
  int64_t channels;
  int64_t taps;
  int64_t dilation;

  float* outputs;  // which may be `samples`
  int64_t output_stride;
  const float* samples;
  int64_t sample_stride;
  /// The (taps - 1) * dilation rows before the samples, without gaps.
  const float* history;
  const float* weights;  // a row for each tap
  int64_t weight_stride;
  const float* bias;
};

struct CausalRowKernels {
  void (*convolve)(const CausalRows&);
  /// Between a row and a state whose channels are not consecutive.
  void (*copy)(float* target, int64_t target_stride, const float* source, int64_t source_stride,
               int64_t count);
};

}  // namespace lissom
