#include "kernels/recurrent/causal_rows.h"

#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

/// From the last row to the first, so that an output replaces a sample that nothing needs any more.
void convolve_causally(const CausalRows& rows) {
  constexpr int vectors = LISSOM_AVX512 ? 2 : 4;
  const int64_t kept = (rows.taps - 1) * rows.dilation;
  const auto row_at = [&](int64_t t) {
    return t < 0 ? rows.history + (t + kept) * rows.channels : rows.samples + t * rows.sample_stride;
  };
  for (int64_t t = rows.end - 1; t >= rows.begin; --t) {
    float* const output = rows.outputs + t * rows.output_stride;
    const float* const upcoming = rows.samples + greater<int64_t>(t - kept - 4, 0) * rows.sample_stride;
    int64_t c = 0;
    for (; c + vectors * lanes <= rows.channels; c += vectors * lanes) {
      for (int i = 0; i < vectors * lanes; i += 16) __builtin_prefetch(upcoming + c + i, 0, 2);
      Floats sums[vectors];
      LISSOM_UNROLL
      for (int n = 0; n < vectors; ++n) sums[n] = load(rows.bias + c + n * lanes);
      for (int64_t tap = 0; tap < rows.taps; ++tap) {
        const float* weights = rows.weights + tap * rows.weight_stride + c;
        const float* row = row_at(t - kept + tap * rows.dilation) + c;
        LISSOM_UNROLL
        for (int n = 0; n < vectors; ++n)
          sums[n] = fma(load(weights + n * lanes), load(row + n * lanes), sums[n]);
      }
      LISSOM_UNROLL
      for (int n = 0; n < vectors; ++n) store(output + c + n * lanes, sums[n]);
    }
    for (; c < rows.channels; ++c) {
      float sum = rows.bias[c];
      for (int64_t tap = 0; tap < rows.taps; ++tap)
        sum += rows.weights[tap * rows.weight_stride + c] * row_at(t - kept + tap * rows.dilation)[c];
      output[c] = sum;
    }
  }
}

void copy_spaced(float* target, int64_t target_stride, const float* source, int64_t source_stride,
                 int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) target[i * target_stride] = source[i * source_stride];
}

constexpr CausalRowKernels causal_row_table = {.convolve = convolve_causally, .copy = copy_spaced};

}  // namespace
}  // namespace lissom::LISSOM_ISA

template <>
const lissom::CausalRowKernels&
lissom::compiled_kernels<lissom::CausalRowKernels, lissom::Isa::LISSOM_ISA>() {
  return LISSOM_ISA::causal_row_table;
}
