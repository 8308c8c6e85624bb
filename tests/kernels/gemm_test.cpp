#include "kernels/gemm/float/gemm.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "base/text.h"
#include "base/types/convert.h"
#include "kernels/gemm_support.h"

namespace lissom {
namespace {

constexpr float untouched = 12345;

void for_each_float_kernel(const std::function<void(const MicroKernel&)>& test) {
  for_each_microkernel({WeightFormat::f32, WeightFormat::f16, WeightFormat::bf16}, test);
}

/// Packs from an unaligned copy in the micro-kernel's type.
Memory packed_floats(const MicroKernel& kernel, const float* b, int64_t size, int64_t row_stride,
                     int64_t column_stride, int64_t taps, int64_t depth, int64_t columns) {
  const ElementType type = float_weight_type(kernel);
  std::vector<char> bytes(size * size_of(type));
  if (size > 0) convert(bytes.data(), type, b, ElementType::f32, size);
  bytes.insert(bytes.begin(), 0);
  return packed(kernel, {{bytes.data() + 1, row_stride, column_stride}, type, depth, columns, taps});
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
  for_each_float_kernel([&](const MicroKernel& kernel) {
    const GemmShape shape{.grid = {1, 1, 1, rows},
                          .depth = depth,
                          .columns = columns,
                          .a_steps = {0, 0, 0, a_stride},
                          .out_steps = {0, 0, 0, out_stride},
                          .residual_steps = {0, 0, 0, ending.residual_stride},
                          .b_is_packed = kernel.weights != WeightFormat::f32 || dice.toss(),
                          .b_row_stride = row_stride,
                          .b_column_stride = column_stride};
    const Memory panels =
        packed_floats(kernel, b.data(), std::ssize(b), row_stride, column_stride, 1, depth, columns);
    std::vector<float> out(expected.size(), untouched);
    run_gemm(GemmPlan(kernel, shape, static_cast<int>(dice.between(1, 3))),
             {a.data(), shape.b_is_packed ? panels.data<float>() : b.data(), out.data(),
              Ending::or_null(ending.residual), ending.epilogue()});
    ASSERT_EQ(out, expected) << format_text("{} x {} x {}", rows, depth, columns);
  });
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
    for_each_float_kernel([&](const MicroKernel& kernel) {
      const int64_t bytes = kernel.packed_bytes(filter, columns);
      const Memory panels(groups * bytes);
      for (int64_t group = 0; group < groups; ++group) {
        const Memory part = packed_floats(kernel, &w[group * columns * filter], columns * filter, 1, filter,
                                          taps, depth, columns);
        std::memcpy(panels.data() + group * bytes, part.data(), bytes);
      }
      if (trial % 2 == 0) {
        shape.groups = groups;
      } else {
        shape.batch = {{groups, depth, bytes, columns, columns, columns}};
      }
      std::vector<float> out(expected.size(), untouched);
      run_gemm(GemmPlan(kernel, shape, 2),
               {x.data(), panels.data(), out.data(), Ending::or_null(ending.residual), ending.epilogue()});
      ASSERT_EQ(out, expected) << "trial " << trial;
    });
  }
}

/// `b` is row-major.
std::vector<float> multiplied(const MicroKernel& kernel, const std::vector<float>& a, const void* b,
                              int64_t rows, int64_t depth, int64_t columns) {
  const Memory panels = packed(kernel, {{b, columns, 1}, float_weight_type(kernel), depth, columns});
  std::vector<float> out(rows * columns);
  run_gemm(GemmPlan(kernel, GemmShape::of_matrices(rows, depth, columns), 1),
           {a.data(), panels.data(), out.data()});
  return out;
}

TEST(Gemm, GivesNarrowWeightsTheBitsOfTheirValuesInF32) {
  for_each_microkernel({WeightFormat::f16, WeightFormat::bf16}, [](const MicroKernel& kernel) {
    const MicroKernel& wide = MicroKernels::of<WeightFormat::f32>({"", kernel.isa, kernel.needs}).packer();
    Dice dice;
    // The last column is a lone one, and its sums take several slices.
    constexpr int64_t depth = 2100, columns = 65, most_rows = 21;
    const std::vector<float> a = dice.fractions(most_rows * depth);
    std::vector<float> b = dice.fractions(depth * columns);
    std::vector<uint16_t> narrow(b.size());
    convert(narrow.data(), float_weight_type(kernel), b.data(), ElementType::f32, std::ssize(b));
    convert(b.data(), ElementType::f32, narrow.data(), float_weight_type(kernel), std::ssize(b));
    for (const int64_t rows : {int64_t{1}, int64_t{7}, most_rows})
      EXPECT_EQ(multiplied(kernel, a, narrow.data(), rows, depth, columns),
                multiplied(wide, a, b.data(), rows, depth, columns));
  });
}

TEST(Gemm, WidensEveryNarrowValueExactly) {
  std::vector<uint16_t> narrow(1 << 16);
  std::iota(narrow.begin(), narrow.end(), uint16_t{0});
  for_each_microkernel({WeightFormat::f16, WeightFormat::bf16}, [&](const MicroKernel& kernel) {
    std::vector<float> expected(narrow.size());
    convert(expected.data(), ElementType::f32, narrow.data(), float_weight_type(kernel), std::ssize(narrow));
    const std::vector<float> out = multiplied(kernel, {1}, narrow.data(), 1, 1, std::ssize(narrow));
    for (size_t i = 0; i < out.size(); ++i)
      ASSERT_TRUE(std::isnan(expected[i]) ? std::isnan(out[i]) : out[i] == expected[i]) << i;
  });
}

TEST(Gemm, KeepsNanThroughAClamp) {
  for_each_microkernel({WeightFormat::f32}, [](const MicroKernel& kernel) {
    const float a = NAN, b = 1;
    float out = 0;
    run_gemm(GemmPlan(kernel, {.depth = 1, .columns = 1, .b_is_packed = false}, 1),
             {&a, &b, &out, nullptr, {.activation = {Unary::clamp, 0, 6}}});
    EXPECT_TRUE(std::isnan(out));
  });
}

}  // namespace
}  // namespace lissom
