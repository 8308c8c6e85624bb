#include "kernels/gemm/float/gemm.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "base/text.h"
#include "kernels/gemm_support.h"

namespace lissom {
namespace {

constexpr float untouched = 12345;

/// Packs from an unaligned copy.
std::vector<float> packed(Isa isa, const float* b, int64_t size, int64_t row_stride, int64_t column_stride,
                          int64_t taps, int64_t depth, int64_t columns) {
  std::vector<char> bytes(1 + size * sizeof(float));
  if (size > 0) std::memcpy(bytes.data() + 1, b, size * sizeof(float));
  std::vector<float> result(packed_size(isa, taps * depth, columns), NAN);
  pack_matrix(isa, result.data(), {bytes.data() + 1, row_stride, column_stride}, taps, depth, columns);
  return result;
}

void check_matrices(Dice& dice, int64_t rows, int64_t depth, int64_t columns) {
  const int64_t a_stride = depth + dice.between(0, 3), out_stride = columns + dice.between(0, 2);
  const int64_t gap = dice.one_of({1, 1, 2});
  const bool transposed = dice.toss();
  const int64_t row_stride = gap * (transposed ? 1 : columns), column_stride = gap * (transposed ? depth : 1);
  const std::vector<float> a = dice.whole_numbers((rows - 1) * a_stride + depth),
                           b = dice.whole_numbers(depth * columns * gap);
  const Ending ending(dice, rows, columns);
  std::vector<float> expected(rows * out_stride, untouched);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      float sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += a[i * a_stride + k] * b[k * row_stride + j * column_stride];
      expected[i * out_stride + j] = ending.applied(sum, i, j);
    }
  }
  for (const Isa isa : available_isas()) {
    const GemmShape shape{.grid = {1, 1, 1, rows},
                          .depth = depth,
                          .columns = columns,
                          .a_steps = {0, 0, 0, a_stride},
                          .out_steps = {0, 0, 0, out_stride},
                          .residual_steps = {0, 0, 0, ending.residual_stride},
                          .b_is_packed = dice.toss(),
                          .b_row_stride = row_stride,
                          .b_column_stride = column_stride};
    const std::vector<float> panels =
        packed(isa, b.data(), std::ssize(b), row_stride, column_stride, 1, depth, columns);
    std::vector<float> out(expected.size(), untouched);
    run_tasks(Gemm(isa, shape, static_cast<int>(dice.between(1, 3))),
              GemmData{a.data(), shape.b_is_packed ? panels.data() : b.data(), out.data(),
                       Ending::or_null(ending.residual), ending.epilogue()});
    ASSERT_EQ(out, expected) << format_text("{}: {} x {} x {}", name_of(isa), rows, depth, columns);
  }
}

TEST(Gemm, MatchesAPlainLoopForEveryRemainder) {
  Dice dice;
  for (int64_t rows = 1; rows <= 17; ++rows) {
    for (int64_t columns = 1; columns <= 81; ++columns)
      ASSERT_NO_FATAL_FAILURE(check_matrices(dice, rows, dice.between(0, 19), columns));
  }
}

TEST(Gemm, MatchesAPlainLoopAcrossBlocksAndSlices) {
  Dice dice;
  for (int trial = 0; trial < 12; ++trial) {
    check_matrices(dice, dice.between(1, 40), dice.between(200, 1300), dice.between(1, 140));
    check_matrices(dice, dice.between(40, 600), dice.between(1, 30), dice.between(1, 140));
  }
  check_matrices(dice, 70, 4500, 19);
}

TEST(Gemm, ConvolvesGroupsThroughTaps) {
  Dice dice;
  for (int trial = 0; trial < 120; ++trial) {
    const GridWindow window = {dice.window_axis(2, dice.between(1, 2)),
                               dice.window_axis(4, dice.between(1, 3)),
                               dice.window_axis(9, dice.between(1, 4))};
    const int64_t batch = dice.between(1, 2), groups = dice.between(1, 2),
                  depth = dice.one_of({1, 3, 8, 21, 90}), columns = dice.one_of({1, 7, 24, 70});
    const int64_t taps = window[0].kernel * window[1].kernel * window[2].kernel, filter = taps * depth;
    const GridVector x_strides =
        pixel_strides(window, &WindowAxis::input, groups * depth + dice.between(0, 1));
    GemmShape shape{.grid = {batch, window[0].output, window[1].output, window[2].output},
                    .depth = depth,
                    .columns = columns,
                    .taps = window_taps(window, x_strides),
                    .a_steps = window_steps(window, x_strides),
                    .out_steps = pixel_strides(window, &WindowAxis::output, groups * columns)};
    const std::vector<float> x = dice.whole_numbers(batch * x_strides[0]),
                             w = dice.whole_numbers(groups * columns * filter);
    const Ending ending(dice, shape.rows(), groups * columns);
    shape.residual_steps = pixel_strides(window, &WindowAxis::output, ending.residual_stride);

    std::vector<float> expected;
    for (int64_t row = 0; row < shape.rows(); ++row) {
      std::vector<float> sums(groups * columns);
      for_each_tap(window, row, [&](int64_t tap, int64_t pixel) {
        for (int64_t j = 0; j < groups * columns; ++j) {
          const float* channels = &x[pixel * x_strides[3] + j / columns * depth];
          for (int64_t c = 0; c < depth; ++c) sums[j] += channels[c] * w[j * filter + c * taps + tap];
        }
      });
      for (int64_t j = 0; j < groups * columns; ++j) expected.push_back(ending.applied(sums[j], row, j));
    }
    for (const Isa isa : available_isas()) {
      std::vector<float> panels, out(expected.size(), untouched);
      for (int64_t group = 0; group < groups; ++group) {
        const std::vector<float> part =
            packed(isa, &w[group * columns * filter], columns * filter, 1, filter, taps, depth, columns);
        panels.insert(panels.end(), part.begin(), part.end());
      }
      if (trial % 2 == 0) {
        shape.groups = groups;
      } else {
        shape.repeats = {{groups, depth, std::ssize(panels) / groups, columns, columns}};
      }
      run_tasks(Gemm(isa, shape, 2), GemmData{x.data(), panels.data(), out.data(),
                                              Ending::or_null(ending.residual), ending.epilogue()});
      ASSERT_EQ(out, expected) << name_of(isa) << " in trial " << trial;
    }
  }
}

TEST(Gemm, GivesTheSameBitsHoweverItIsCut) {
  Dice dice;
  constexpr int64_t rows = 50, depth = 700, columns = 150;
  const std::vector<float> a = dice.fractions(rows * depth), b = dice.fractions(depth * columns);
  for (const Isa isa : available_isas()) {
    const auto multiply = [&](int64_t row_count, int threads) {
      const GemmShape shape{.grid = {1, 1, 1, row_count},
                            .depth = depth,
                            .columns = columns,
                            .a_steps = {0, 0, 0, depth},
                            .out_steps = {0, 0, 0, columns},
                            .b_is_packed = false,
                            .b_row_stride = columns,
                            .b_column_stride = 1};
      std::vector<float> out(row_count * columns);
      run_tasks(Gemm(isa, shape, threads), GemmData{a.data(), b.data(), out.data()});
      return out;
    };
    const std::vector<float> whole = multiply(rows, 1), few = multiply(3, 1);
    for (const int threads : {2, 5, 64}) EXPECT_EQ(multiply(rows, threads), whole);
    EXPECT_TRUE(std::equal(few.begin(), few.end(), whole.begin()));
  }
}

TEST(Gemm, KeepsNanThroughAClamp) {
  for (const Isa isa : available_isas()) {
    const float a = NAN, b = 1;
    float out = 0;
    run_tasks(Gemm(isa, {.depth = 1, .columns = 1, .b_is_packed = false}, 1),
              GemmData{&a, &b, &out, nullptr, {.activation = {Unary::clamp, 0, 6}}});
    EXPECT_TRUE(std::isnan(out));
  }
}

}  // namespace
}  // namespace lissom
