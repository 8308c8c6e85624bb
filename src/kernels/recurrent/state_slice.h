// The passes of the delta rule over some neighbouring columns of a state.
#pragma once

#include <cstdint>

#include "kernels/simd/dispatch.h"

namespace lissom {

struct StateSlice {
  const float* source;
  float* target;  // which may be the source
  int64_t stride;
  int64_t rows;
  /// Any address. A read fetches the first half of a slice's worth from there into the cache, and the last
  /// token's update the second.
  const float* upcoming;
};

/// Vectors have an element for each row, or for each column of the slice.
struct SliceToken {
  const float* decays;
  int64_t decay_step;  // 0 or 1
  const float* key;
  const float* query;
  const float* next_key;  // times its decays; null for the last token
  const float* value;
  const float* rate;  // or null
  float scale;

  /// What this token's decayed key reads, if there is a rate. It becomes what the next one's does.
  float* recalled;
  float* delta;
  float* output;
};

struct StateSliceKernels {
  int64_t width;  // of a slice
  /// sums = weights * source.
  void (*read)(float* sums, const StateSlice& slice, const float* weights);
  /// Applies a token in one pass, which also reads with its query and with the next key.
  void (*update)(const StateSlice& slice, const SliceToken& token);
  /// target = source * factor, which may be in place.
  void (*scale)(float* target, const float* source, float factor, int64_t count);
  float (*sum_of_squares)(const float* vector, int64_t count);
};

}  // namespace lissom
