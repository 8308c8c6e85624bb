#include "kernels/winograd.h"

#include <gtest/gtest.h>

#include <utility>

#include "kernels/product_support.h"
#include "kernels/winograd_line.h"

namespace lissom {
namespace {

WindowAxis three_taps(Dice& dice) {
  WindowAxis axis{.input = dice.between(1, 23),
                  .kernel = 3,
                  .pad_begin = dice.between(1, 2),
                  .pad_end = dice.between(1, 3)};
  if (axis.input >= 3 && dice.toss()) axis.pad_begin = axis.pad_end = 0;
  axis.output = axis.input + axis.pad_begin + axis.pad_end - 2;
  return axis;
}

ImageStrides image_strides(const GridVector& strides) { return {strides[0], strides[2], strides[3]}; }

template <class Plan>
void expect_direct_result(Dice& dice, const GridWindow& window) {
  constexpr bool is_line = std::is_same_v<Plan, WinogradLine>;
  const int64_t taps = window[1].kernel * window[2].kernel;
  const int64_t batch = dice.between(1, 2), inputs = dice.between(1, 35);
  const int64_t outputs = dice.one_of({1, 7, 16, 24, 65, 70});
  const int64_t pixels = batch * window[1].output * window[2].output;
  const int64_t pixel_stride = inputs + dice.between(0, 2);
  const Ending ending(dice, pixels, outputs);
  const WinogradShape shape{batch,
                            inputs,
                            outputs,
                            window[1].input,
                            window[2].input,
                            window[1].output,
                            window[2].output,
                            window[1].pad_begin,
                            window[2].pad_begin,
                            image_strides(pixel_strides(window, &WindowAxis::input, pixel_stride)),
                            image_strides(pixel_strides(window, &WindowAxis::output, outputs)),
                            image_strides(pixel_strides(window, &WindowAxis::output, ending.residual_stride)),
                            taps,
                            window[2].dilation,
                            window[2].stride};
  const LineFilter line(inputs, outputs, taps, shape.stride);
  const std::vector<float> x = dice.fractions(batch * shape.input_strides.image),
                           w = dice.fractions(outputs * inputs * taps);

  std::vector<float> expected;
  for (int64_t i = 0; i < pixels * outputs; ++i) {
    double sum = 0;
    for_each_tap(window, i / outputs, [&](int64_t tap, int64_t source) {
      for (int64_t c = 0; c < inputs; ++c)
        sum += x[source * pixel_stride + c] * w[(i % outputs * inputs + c) * taps + tap];
    });
    expected.push_back(ending.applied(static_cast<float>(sum), i / outputs, i % outputs));
  }
  for (const Isa isa : available_isas()) {
    const std::shared_ptr<void> packed =
        allocate(sizeof(float) * (is_line ? winograd_line_packed_size(isa, line)
                                          : winograd_packed_size(isa, inputs, outputs)));
    auto* filters = static_cast<float*>(packed.get());
    is_line ? pack_winograd_line(isa, filters, w.data(), line)
            : pack_winograd(isa, filters, w.data(), inputs, outputs);
    const auto convolve = [&](int threads) {
      std::vector<float> out(expected.size(), 12345);
      run_tasks(Plan(isa, shape, threads), ProductData{x.data(), filters, out.data(),
                                                       Ending::or_null(ending.residual), ending.epilogue()});
      return out;
    };
    const std::vector<float> out = convolve(1);
    for (size_t i = 0; i < out.size(); ++i) ASSERT_NEAR(out[i], expected[i], 2e-4) << name_of(isa);
    ASSERT_EQ(convolve(2), out);
    ASSERT_EQ(convolve(5), out);
  }
}

TEST(Winograd, MatchesADirectConvolutionOnAnyThreadCount) {
  Dice dice;
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    expect_direct_result<Winograd>(dice, {WindowAxis{}, three_taps(dice), three_taps(dice)});
  }
}

TEST(WinogradLine, MatchesADirectConvolutionOnAnyThreadCount) {
  Dice dice;
  for (int trial = 0; trial < 60; ++trial) {
    SCOPED_TRACE(trial);
    WindowAxis line{.output = dice.between(1, 250),
                    .kernel = dice.between(2, 11),
                    .dilation = dice.one_of({1, 1, 3, 12})};
    if (trial % 3 == 0) line.stride = std::exchange(line.dilation, 1) + 1;
    const int64_t reach = (line.kernel - 1) * line.dilation, rows = dice.between(1, 2);
    line.pad_begin = dice.between(0, reach / 2);
    line.pad_end = dice.between(0, reach / 2);
    line.input = (line.output - 1) * line.stride + 1 + reach - line.pad_begin - line.pad_end;
    expect_direct_result<WinogradLine>(dice, {WindowAxis{}, WindowAxis{.input = rows, .output = rows}, line});
  }
}

TEST(Winograd, PaysOnlyWithEnoughChannelsAndPixels) {
  EXPECT_TRUE(winograd_pays(64, 64, int64_t{56} * 56));
  EXPECT_FALSE(winograd_pays(3, 64, int64_t{224} * 224));
  EXPECT_FALSE(winograd_pays(512, 512, int64_t{7} * 7));
}

}  // namespace
}  // namespace lissom
