#include "kernels/conv/depthwise.h"

#include <gtest/gtest.h>

#include <cmath>

#include "kernels/gemm_support.h"

namespace lissom {
namespace {

void check_depthwise(DepthwiseKind kind, int trials) {
  Dice dice;
  for (int trial = 0; trial < trials; ++trial) {
    const GridWindow window = {
        dice.window_axis(2, dice.one_of({1, 1, 2})), dice.window_axis(2, dice.between(1, 3)),
        dice.window_axis(dice.one_of({9, 20, 140}), dice.one_of({1, 2, 3, 3, 5, 7, 8}))};
    const int64_t batch = dice.between(1, 2), channels = dice.between(1, 40);
    const int64_t taps = window[0].kernel * window[1].kernel * window[2].kernel;
    const int64_t pixels = batch * window[0].output * window[1].output * window[2].output;
    const Ending ending(dice, pixels, channels);
    const DepthwiseShape shape{kind,
                               batch,
                               channels,
                               window,
                               pixel_strides(window, &WindowAxis::input, channels + dice.between(0, 2)),
                               pixel_strides(window, &WindowAxis::output, ending.residual_stride),
                               dice.toss()};
    const std::vector<float> x = dice.whole_numbers(batch * shape.input_strides[0]),
                             w = dice.whole_numbers(taps * channels);

    std::vector<float> expected;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      std::vector<float> results(channels, kind == DepthwiseKind::maximum ? -INFINITY : 0);
      int64_t count = 0;
      for_each_tap(window, pixel, [&](int64_t tap, int64_t source) {
        ++count;
        for (int64_t c = 0; c < channels; ++c) {
          const float value = x[source * shape.input_strides[3] + c];
          const float weight = kind == DepthwiseKind::weighted_sum ? w[tap * channels + c] : 1;
          results[c] =
              kind == DepthwiseKind::maximum ? std::max(results[c], value) : results[c] + weight * value;
        }
      });
      for (int64_t c = 0; c < channels; ++c) {
        if (kind == DepthwiseKind::average)
          results[c] /= static_cast<float>(shape.counts_padding ? taps : count);
        expected.push_back(kind == DepthwiseKind::weighted_sum ? ending.applied(results[c], pixel, c)
                                                               : results[c]);
      }
    }
    for (const Isa isa : available_isas()) {
      std::vector<float> out(expected.size(), 12345);
      DepthwiseData data{x.data(), out.data()};
      if (kind == DepthwiseKind::weighted_sum)
        data = {x.data(), out.data(), w.data(), Ending::or_null(ending.residual), ending.epilogue()};
      run_tasks(Depthwise(isa, shape), data);
      const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
      ASSERT_TRUE(std::equal(out.begin(), out.end(), expected.begin(), same))
          << name_of(isa) << " in trial " << trial;
    }
  }
}

TEST(Depthwise, WeightedSumsMatchAPlainLoop) { check_depthwise(DepthwiseKind::weighted_sum, 600); }
TEST(Depthwise, MaximaMatchAPlainLoop) { check_depthwise(DepthwiseKind::maximum, 150); }
TEST(Depthwise, AveragesMatchAPlainLoop) { check_depthwise(DepthwiseKind::average, 150); }

TEST(Depthwise, AMaximumKeepsNanFromAnyTap) {
  const float x[] = {1, 2, NAN, 3, 4, 5};
  const DepthwiseShape shape{
      DepthwiseKind::maximum, 1, 1, {{{}, {}, {.input = 6, .output = 4, .kernel = 3}}}, {0, 0, 0, 1}};
  for (const Isa isa : available_isas()) {
    float out[4];
    run_tasks(Depthwise(isa, shape), DepthwiseData{x, out});
    EXPECT_TRUE(std::isnan(out[0]) && std::isnan(out[1]) && std::isnan(out[2]));
    EXPECT_EQ(out[3], 5);
  }
}

}  // namespace
}  // namespace lissom
