#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "kernels/recurrent/causal_rows.h"
#include "kernels/recurrent/delta_rule.h"
#include "kernels/vector_test_support.h"

namespace lissom {
namespace {

LISSOM_TEST_ON_EACH_ISA(Recurrence);

std::vector<double> unit_vector(const float* source, const DeltaBlock& block) {
  std::vector<double> x(source, source + block.depth);
  const double norm = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), double{block.epsilon}));
  for (double& each : x) each = block.epsilon < 0 ? each : norm == 0 ? 0 : each / norm;
  return x;
}

/// The outputs, followed by the final state.
std::vector<double> plain_delta_rule(const DeltaBlock& block) {
  std::vector<double> results(block.tokens * block.output_stride + block.depth * block.size);
  double* const state = results.data() + block.tokens * block.output_stride;
  for (int64_t i = 0; i < block.depth; ++i)
    std::copy_n(block.past + i * block.state_stride, block.size, state + i * block.size);
  for (int64_t t = 0; t < block.tokens; ++t) {
    const auto at = [t](const TokenRows& rows) { return rows.data + t * rows.stride; };
    const std::vector<double> key = unit_vector(at(block.keys), block);
    for (int64_t j = 0; j < block.size; ++j) {
      double delta = at(block.values)[j];
      for (int64_t i = 0; i < block.depth; ++i) {
        if (block.decays.data) state[i * block.size + j] *= at(block.decays)[block.decays_rows ? i : 0];
        if (block.rates.data) delta -= key[i] * state[i * block.size + j];
      }
      if (block.rates.data) delta *= *at(block.rates);
      for (int64_t i = 0; i < block.depth; ++i) state[i * block.size + j] += key[i] * delta;
    }
    for (int64_t r = 0; r < block.readers; ++r) {
      const std::vector<double> query = unit_vector(at(block.queries) + r * block.depth, block);
      for (int64_t i = 0; i < block.depth * block.size; ++i) {
        results[t * block.output_stride + r * block.size + i % block.size] +=
            block.scale * query[i / block.size] * state[i];
      }
    }
  }
  return results;
}

TEST_P(Recurrence, DeltaRuleMatchesAPlainLoop) {
  uint32_t variant = 0;
  for (const int64_t size : {1, 5, 16, 32, 33, 70, 128}) {
    for (const int64_t depth : {1, 7, 16, 35, 128}) {
      for (const int64_t tokens : {1, 2, 19}) {
        SCOPED_TRACE(++variant);
        const int64_t readers = 1 + variant % 7 / 5, stride = round_up(size, delta_slice_columns);
        const float bound = 1 / std::sqrt(static_cast<float>(depth));
        const auto queries = random_floats(tokens * readers * depth, -bound, bound, 1);
        const auto values = random_floats(tokens * size, -1, 1, 3), rates = random_floats(tokens, 0, 1, 4);
        auto keys = random_floats(tokens * depth, -bound, bound, 2),
             decays = random_floats(tokens * depth, 0.8F, 1, 5);
        if (tokens > 2) {
          std::fill_n(keys.begin() + 3 * depth, depth, 0.0F);
          decays[5 * depth] = 0;
          decays[6 * depth] = decays[7 * depth] = 1e-30F;
        }
        auto past = random_floats(depth * stride, -1, 1, 6);
        std::vector<float> state(past.size()), outputs(tokens * readers * size),
            work(tokens * (2 + readers) * depth);
        const bool gated = variant % 5 != 0;
        const DeltaBlock block{.tokens = tokens,
                               .depth = depth,
                               .size = size,
                               .readers = readers,
                               .scale = 0.5F,
                               .epsilon = variant % 11 < 4 ? 0.0F : -1.0F,
                               .decays_rows = gated && variant % 2 == 0,
                               .queries = {queries.data(), readers * depth},
                               .keys = {keys.data(), depth},
                               .values = {values.data(), size},
                               .decays = {gated ? decays.data() : nullptr, depth},
                               .rates = {variant % 13 > 2 ? rates.data() : nullptr, 1},
                               .outputs = outputs.data(),
                               .output_stride = readers * size,
                               .past = past.data(),
                               .state = variant % 4 < 2 ? past.data() : state.data(),
                               .state_stride = stride,
                               .work = work.data()};
        const std::vector<double> expected = plain_delta_rule(block);
        advance_state(GetParam(), block);
        for (int64_t i = 0; i < depth; ++i)
          outputs.insert(outputs.end(), block.state + i * stride, block.state + i * stride + size);
        for (size_t i = 0; i < expected.size(); ++i) ASSERT_NEAR(outputs[i], expected[i], 1e-5) << i;
      }
    }
  }
}

TEST_P(Recurrence, CausalConvolutionMatchesAPlainLoopInPlace) {
  constexpr int64_t length = 6, dilation = 2;
  for (const int64_t channels : lengths) {
    for (const int64_t taps : {1, 2, 5}) {
      const int64_t kept = (taps - 1) * dilation;
      const auto all = random_floats((kept + length) * channels), bias = random_floats(channels, -1, 1, 2);
      const auto weights = random_floats(taps * channels, -1, 1, 3);
      std::vector<float> rows(all.begin() + kept * channels, all.end());
      for (const int64_t begin : {3, 0}) {
        kernels<CausalRowKernels>(GetParam())
            .convolve({begin, begin + 3, channels, taps, dilation, rows.data(), channels, rows.data(),
                       channels, all.data(), weights.data(), channels, bias.data()});
      }
      for (int64_t i = 0; i < length * channels; ++i) {
        double sum = bias[i % channels];
        for (int64_t tap = 0; tap < taps; ++tap)
          sum += double{weights[tap * channels + i % channels]} * all[i + tap * dilation * channels];
        ASSERT_NEAR(rows[i], sum, 1e-5) << channels << " channels, " << taps << " taps";
      }
    }
  }
}

}  // namespace
}  // namespace lissom
