#include "kernels/winograd/winograd.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/gemm_support.h"
#include "kernels/winograd/line.h"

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

/// Values that must stay within their receptive fields.
constexpr float intruders[] = {1e4f, -1e9f, 1e25f, 1e36f, INFINITY, NAN};

/// With `is_spoilt`, an intruder is among the inputs, and some weights are zero or tiny.
template <class Plan>
void expect_direct_result(Dice& dice, const GridWindow& window, bool is_spoilt) {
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
  std::vector<float> x = dice.fractions(batch * shape.input_strides.image),
                     w = dice.fractions(outputs * inputs * taps);
  if (is_spoilt) {
    for (float& weight : w) weight *= std::array{1.0f, 1.0f, 1.0f, 1e-2f, 1e-6f, 0.0f}[dice.between(0, 5)];
    x[dice.between(0, std::ssize(x) - 1)] = intruders[dice.between(0, std::ssize(intruders) - 1)];
  }

  std::vector<float> expected, tolerances;
  for (int64_t i = 0; i < pixels * outputs; ++i) {
    double sum = 0, largest = 0;
    for_each_tap(window, i / outputs, [&](int64_t tap, int64_t source) {
      for (int64_t c = 0; c < inputs; ++c) {
        const double term = double{x[source * pixel_stride + c]} * w[(i % outputs * inputs + c) * taps + tap];
        sum += term;
        largest = std::max(largest, std::abs(term));
      }
    });
    tolerances.push_back(static_cast<float>(std::max(2e-4, 1e-4 * largest)));
    expected.push_back(ending.applied(static_cast<float>(sum), i / outputs, i % outputs));
  }
  for (const Isa isa : available_isas()) {
    const std::shared_ptr<void> packed =
        allocate(sizeof(float) * (is_line ? winograd_line_packed_size(isa, line)
                                          : winograd_packed_size(isa, inputs, outputs)));
    auto* filters = static_cast<float*>(packed.get());
    const std::vector<LostTap> lost = is_line ? pack_winograd_line(isa, filters, w.data(), line)
                                              : pack_winograd(isa, filters, w.data(), inputs, outputs);
    const auto convolve = [&](int threads) {
      std::vector<float> out(expected.size(), 12345);
      run_tasks(
          Plan(isa, shape, lost.data(), threads),
          WinogradData{x.data(), filters, out.data(), Ending::or_null(ending.residual), ending.epilogue()});
      return out;
    };
    const std::vector<float> out = convolve(1);
    for (size_t i = 0; i < out.size(); ++i) {
      const bool same = std::isnan(expected[i]) ? std::isnan(out[i]) : out[i] == expected[i];
      const bool close = std::isfinite(out[i]) && std::isfinite(expected[i]) &&
                         std::abs(out[i] - expected[i]) <= tolerances[i];
      ASSERT_TRUE(same || close) << name_of(isa) << ": " << out[i] << " for " << expected[i] << " at " << i;
    }
    for (const int threads : {2, 5})
      ASSERT_EQ(std::memcmp(convolve(threads).data(), out.data(), sizeof(float) * out.size()), 0);
  }
}

TEST(Winograd, MatchesADirectConvolutionOnAnyThreadCount) {
  Dice dice;
  for (int trial = 0; trial < 120; ++trial) {
    SCOPED_TRACE(trial);
    expect_direct_result<Winograd>(dice, {WindowAxis{}, three_taps(dice), three_taps(dice)}, trial >= 40);
  }
}

TEST(WinogradLine, MatchesADirectConvolutionOnAnyThreadCount) {
  Dice dice;
  for (int trial = 0; trial < 180; ++trial) {
    SCOPED_TRACE(trial);
    WindowAxis line{.output = dice.between(1, 250),
                    .kernel = dice.between(2, 11),
                    .dilation = dice.one_of({1, 1, 3, 12})};
    if (trial % 3 == 0) line.stride = std::exchange(line.dilation, 1) + 1;
    const int64_t reach = (line.kernel - 1) * line.dilation, rows = dice.between(1, 2);
    line.pad_begin = dice.between(0, reach / 2);
    line.pad_end = dice.between(0, reach / 2);
    line.input = (line.output - 1) * line.stride + 1 + reach - line.pad_begin - line.pad_end;
    expect_direct_result<WinogradLine>(dice, {WindowAxis{}, WindowAxis{.input = rows, .output = rows}, line},
                                       trial >= 60);
  }
}

TEST(WinogradFallback, LeavesPaddingSilenceAndZerosAmongSoundToTheMethod) {
  const ImageStrides strides{0, 6, 1};
  const WinogradShape shape{1, 1, 1, 6, 6, 6, 6, 1, 1, strides, strides};
  const std::vector<float> w(9, 1);
  for (const Isa isa : available_isas()) {
    std::vector<float> packed(winograd_packed_size(isa, 1, 1));
    pack_winograd(isa, packed.data(), w.data(), 1, 1);
    // Of an image whose even and odd pixels have these values, but for the first.
    const auto is_needed = [&](float even, float odd, float first) {
      std::vector<float> x;
      for (int i = 0; i < 36; ++i) x.push_back(i == 0 ? first : i % 2 == 0 ? even : odd);
      return WinogradFallback(isa, shape, 3, nullptr)
          .is_needed({x.data(), packed.data()}, {0, 0, 0, 4, 4}, std::bit_cast<Level>(first));
    };
    EXPECT_FALSE(is_needed(1, 1, 50));
    EXPECT_FALSE(is_needed(1, 0, 1));
    EXPECT_FALSE(is_needed(0, 0, 0));
    EXPECT_TRUE(is_needed(1, 1, 100));
    EXPECT_TRUE(is_needed(0, 0, 1));
  }
}

TEST(Winograd, PaysOnlyWithEnoughChannelsAndPixels) {
  EXPECT_TRUE(winograd_pays(64, 64, int64_t{56} * 56));
  EXPECT_FALSE(winograd_pays(3, 64, int64_t{224} * 224));
  EXPECT_FALSE(winograd_pays(512, 512, int64_t{7} * 7));
}

}  // namespace
}  // namespace lissom
