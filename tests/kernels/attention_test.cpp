#include "kernels/attention/attention.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "kernels/gemm_support.h"

namespace lissom {
namespace {

/// Two heads that lie side by side in each row, as a transformer keeps them, and share one mask.
struct Heads {
  static constexpr int64_t count = 2;

  Heads(Dice& dice, int64_t queries, int64_t depth, int64_t keys, int64_t columns)
      : q(dice.fractions(queries * count * depth)),
        k(dice.fractions(keys * count * depth)),
        v(dice.fractions(keys * count * columns)),
        shape{.queries = queries,
              .depth = depth,
              .keys = keys,
              .columns = columns,
              .row_strides = {count * depth, 1, count * columns, keys, count * columns, 0, 0, 1},
              .k_column_stride = count * depth,
              .v_column_stride = 1,
              .repeats = {{count, {depth, depth, columns, 0, columns}}},
              .scale = 1.5f} {}

  std::vector<float> attend(Isa isa, int threads) const {
    std::vector<float> out(shape.queries * count * shape.columns, NAN);
    run_tasks(Attention(isa, shape, threads),
              AttentionData{q.data(), k.data(), v.data(), Ending::or_null(mask), out.data()});
    return out;
  }

  std::vector<double> expected() const {
    std::vector<double> out;
    for (int64_t row = 0; row < shape.queries * count; ++row) {
      std::vector<double> sums(shape.columns);
      double total = 0;
      for (int64_t key = 0; key < shape.keys; ++key) {
        if (key < row / count - shape.left || key > row / count + shape.right) continue;
        const int64_t partner = key * count + row % count;
        double score = 0;
        for (int64_t d = 0; d < shape.depth; ++d)
          score += double{q[row * shape.depth + d]} * k[partner * shape.depth + d];
        const double weight =
            std::exp(score * shape.scale + (mask.empty() ? 0 : mask[row / count * shape.keys + key]));
        total += weight;
        for (int64_t j = 0; j < shape.columns; ++j) sums[j] += weight * v[partner * shape.columns + j];
      }
      for (const double sum : sums)
        out.push_back(std::isnan(sum / total) && shape.zero_rows == ZeroRows::all ? 0 : sum / total);
    }
    return out;
  }

  void check() const {
    const std::vector<double> wanted = expected();
    for (const Isa isa : available_isas()) {
      const std::vector<float> out = attend(isa, 1);
      for (size_t i = 0; i < out.size(); ++i) {
        const bool agrees = std::isnan(wanted[i]) ? std::isnan(out[i]) : std::abs(out[i] - wanted[i]) < 1e-5;
        ASSERT_TRUE(agrees) << name_of(isa) << ", " << shape.keys << " keys: " << out[i] << " for "
                            << wanted[i];
      }
    }
  }

  std::vector<float> q, k, v, mask;
  AttentionShape shape;
};

TEST(Attention, MatchesAPlainLoop) {
  Dice dice;
  for (int trial = 0; trial < 100; ++trial) {
    const int64_t keys = trial < 80 ? trial + 1 : dice.between(250, 800);
    Heads heads(dice, dice.between(1, 30), dice.between(0, 33), keys, dice.between(1, 70));
    if (dice.toss()) heads.mask = dice.whole_numbers(heads.shape.queries * keys);
    ASSERT_NO_FATAL_FAILURE(heads.check());
  }
}

TEST(Attention, SeesOnlyItsWindow) {
  Dice dice;
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t queries = trial % 2 ? dice.between(1, 4) : dice.between(5, 330);
    Heads heads(dice, queries, dice.between(1, 20), dice.between(1, 400), dice.between(1, 70));
    if (dice.toss()) heads.mask = dice.whole_numbers(queries * heads.shape.keys);
    if (dice.toss()) heads.shape.left = dice.between(0, 40);
    heads.shape.right = dice.toss() ? 0 : dice.between(1, 300);
    ASSERT_NO_FATAL_FAILURE(heads.check());
    for (const Isa isa : available_isas()) {
      const std::vector<float> one = heads.attend(isa, 1), five = heads.attend(isa, 5);
      ASSERT_EQ(std::memcmp(one.data(), five.data(), one.size() * sizeof(float)), 0) << name_of(isa);
    }
  }
}

TEST(Attention, HandlesMaskedBlocksAndUndefinedRows) {
  Dice dice;
  constexpr int64_t keys = 600;
  Heads heads(dice, 6, 8, keys, 5);
  heads.mask.resize(6 * keys);
  std::fill_n(&heads.mask[0], 550, -INFINITY);
  std::fill_n(&heads.mask[keys + 3], keys - 3, -INFINITY);
  std::fill_n(&heads.mask[2 * keys], keys, -INFINITY);
  heads.mask[3 * keys + 1] = NAN;
  heads.mask[4 * keys + 300] = INFINITY;
  heads.check();
  heads.shape.zero_rows = ZeroRows::all;
  heads.check();
}

TEST(Attention, GivesTheSameBitsOnAnyNumberOfThreads) {
  Dice dice;
  const Heads heads(dice, 130, 16, 300, 16);
  for (const Isa isa : available_isas()) EXPECT_EQ(heads.attend(isa, 5), heads.attend(isa, 1));
}

}  // namespace
}  // namespace lissom
