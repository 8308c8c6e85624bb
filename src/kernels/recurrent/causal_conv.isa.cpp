#include "kernels/recurrent/causal_conv.h"

#include "kernels/simd/vector_math.h"

namespace lissom::LISSOM_ISA {
namespace {

/// From the last row to the first, so that an output replaces a sample that nothing needs any more.
void convolve_causally(const CausalRows& given) {
  const CausalRows rows = given;
  const int64_t kept = (rows.taps - 1) * rows.dilation;
  for (int64_t t = rows.end - 1; t >= rows.begin; --t) {
    float* const output = rows.outputs + t * rows.output_stride;
    const float* const upcoming = rows.samples + greater<int64_t>(t - kept - 2, 0) * rows.sample_stride;
    for (int64_t c = 0; c < rows.channels; c += lanes) {
      const int64_t left = rows.channels - c;
      __builtin_prefetch(upcoming + c);
      Floats sum = rows.bias ? load_up_to(rows.bias + c, left) : Floats{};
      const float* weights = rows.weights + c;
      for (int64_t at = t - kept; at <= t; at += rows.dilation, weights += rows.weight_stride) {
        const float* row =
            at < 0 ? rows.history + (at + kept) * rows.channels : rows.samples + at * rows.sample_stride;
        sum = fma(load_up_to(weights, left), load_up_to(row + c, left), sum);
      }
      store_up_to(output + c, rows.silu ? sum / one_plus_exp(-sum) : sum, left);
    }
  }
}

constexpr CausalConvKernels causal_conv_table = {.convolve = convolve_causally};

}  // namespace
}  // namespace lissom::LISSOM_ISA

template <>
const lissom::CausalConvKernels&
lissom::compiled_kernels<lissom::CausalConvKernels, lissom::Isa::LISSOM_ISA>() {
  return LISSOM_ISA::causal_conv_table;
}
