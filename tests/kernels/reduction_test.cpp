// Reductions, softmax and normalisation.
#include "kernels/reduce/reduction.h"

#include <algorithm>
#include <numeric>

#include "kernels/reduce/normalization.h"
#include "kernels/reduce/softmax.h"
#include "kernels/vector_test_support.h"

namespace lissom {
namespace {

LISSOM_TEST_ON_EACH_ISA(ReductionTest);

/// A tile, and its rows or its columns as lines.
struct Lines {
  int64_t count() const { return are_rows ? rows : columns; }
  int64_t length() const { return are_rows ? columns : rows; }
  int64_t at(int64_t line, int64_t i) const { return are_rows ? line * stride + i : i * stride + line; }
  int64_t size() const { return extent(rows, columns, stride); }

  std::vector<double> line(const std::vector<float>& tile, int64_t index) const {
    std::vector<double> values;
    for (int64_t i = 0; i < length(); ++i) values.push_back(tile[at(index, i)]);
    return values;
  }

  int64_t rows, columns, stride;
  bool are_rows;
};

template <class Check>
void for_each_tile(Check check) {
  for (const bool are_rows : {true, false}) {
    for (const int64_t rows : {1, 3, 4, 9, 17, 70}) {
      for (const int64_t columns : lengths) {
        SCOPED_TRACE(testing::Message() << rows << " x " << columns << (are_rows ? ", rows" : ", columns"));
        check(Lines{rows, columns, columns + rows % 2 * 3, are_rows});
        if (testing::Test::HasFailure()) return;
      }
    }
  }
}

double plain_reduction(int reduction, const std::vector<double>& line) {
  const double sum = std::accumulate(line.begin(), line.end(), 0.0);
  if (reduction == static_cast<int>(Reduction::sum) || std::isnan(sum)) return sum;
  if (reduction == static_cast<int>(Reduction::max)) return std::ranges::max(line);
  if (reduction == static_cast<int>(Reduction::min)) return std::ranges::min(line);
  return std::accumulate(line.begin(), line.end(), 1.0, std::multiplies());
}

TEST_P(ReductionTest, Reductions) {
  const ReductionKernels& table = kernels<ReductionKernels>(GetParam());
  for_each_tile([&](const Lines& lines) {
    std::vector<float> x = random_floats(lines.size(), -1.1f, -0.9f);
    if (lines.count() > 1) x[lines.at(1, lines.length() / 2)] = NAN;
    for (int reduction = 0; reduction < 4; ++reduction) {
      const ReductionFunction kernel = (lines.are_rows ? table.each_row : table.each_column)[reduction];
      std::vector<float> y(lines.count());
      kernel({y.data(), x.data(), lines.rows, lines.columns, lines.stride, 2});
      for (int64_t i = 0; i < lines.count(); ++i) {
        const double expected = plain_reduction(reduction, lines.line(x, i)) / 2;
        ASSERT_TRUE(close(y[i], expected, reduction < 2 ? 4e-6 * std::fabs(expected) : 0))
            << reduction << " at " << i;
        float alone;
        kernel({&alone, &x[lines.at(i, 0)], lines.are_rows ? 1 : lines.rows,
                lines.are_rows ? lines.columns : 1, lines.stride, 2});
        ASSERT_TRUE(close(alone, y[i], 0));
      }
    }
  });
}

TEST_P(ReductionTest, AnEmptyRowGivesTheIdentity) {
  std::vector<float> y(4);
  for (int i = 0; i < 4; ++i) kernels<ReductionKernels>(GetParam()).each_row[i]({&y[i], nullptr, 1, 0, 0});
  EXPECT_EQ(y, (std::vector<float>{0, 1, -HUGE_VALF, HUGE_VALF}));
}

TEST_P(ReductionTest, SoftmaxInPlace) {
  const SoftmaxKernels& table = kernels<SoftmaxKernels>(GetParam());
  for_each_tile([&](const Lines& lines) {
    std::vector<float> x = random_floats(lines.size(), -1008, -1000);
    const float specials[] = {-HUGE_VALF, NAN, HUGE_VALF, 3e38f};
    for (int64_t i = 1; i < std::min<int64_t>(lines.count(), 5); ++i)
      x[lines.at(i, lines.length() - 1)] = specials[i - 1];
    for (const bool logarithm : {false, true}) {
      std::vector<float> y = x;
      (lines.are_rows ? table.each_row : table.each_column)(
          {y.data(), y.data(), lines.rows, lines.columns, lines.stride, logarithm});
      for (int64_t i = 0; i < lines.count(); ++i) {
        const std::vector<double> line = lines.line(x, i);
        const double top = std::ranges::max(line);
        double sum = 0;
        for (const double value : line) sum += std::exp(value - top);
        for (int64_t k = 0; k < lines.length(); ++k) {
          const double expected = logarithm ? line[k] - top - std::log(sum) : std::exp(line[k] - top) / sum;
          ASSERT_TRUE(close(y[lines.at(i, k)], expected, 1e-6 * (std::fabs(expected) + logarithm)))
              << i << ", " << k;
        }
      }
      for (int64_t i = 0; i < lines.size(); ++i)
        ASSERT_TRUE(i % lines.stride < lines.columns || y[i] == x[i]);
    }
  });
}

TEST_P(ReductionTest, NormalizationInPlace) {
  for_each_tile([&](Lines lines) {
    const bool centered = lines.are_rows;
    lines = {lines.rows, lines.columns, lines.columns, true};
    const std::vector<float> x = random_floats(lines.size(), 96, 104),
                             scale = random_floats(lines.columns, -1, 1, 2),
                             bias = random_floats(lines.columns, -1, 1, 3);
    std::vector<float> y = x, means(lines.rows), inverses(lines.rows);
    kernels<NormalizationKernels>(GetParam())
        .each_row({y.data(), y.data(), lines.rows, lines.columns, 0.5f, centered, scale.data(),
                   centered ? bias.data() : nullptr, means.data(), inverses.data()});
    for (int64_t row = 0; row < lines.rows; ++row) {
      const std::vector<double> line = lines.line(x, row);
      const double mean = centered ? std::accumulate(line.begin(), line.end(), 0.0) / lines.columns : 0;
      double variance = 0;
      for (const double value : line) variance += (value - mean) * (value - mean) / lines.columns;
      const double inverse = 1 / std::sqrt(variance + 0.5);
      ASSERT_NEAR(means[row], mean, 4e-5);
      ASSERT_NEAR(inverses[row], inverse, 1e-6 * inverse);
      for (int64_t i = 0; i < lines.columns; ++i)
        ASSERT_NEAR(y[lines.at(row, i)], (line[i] - means[row]) * inverse * scale[i] + centered * bias[i],
                    2e-6);
    }
  });
}

}  // namespace
}  // namespace lissom
