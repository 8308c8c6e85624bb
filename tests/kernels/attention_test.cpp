#include "kernels/attention/attention.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

#include "base/types/convert.h"
#include "kernels/gemm_support.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

using Of = AttentionOperand;

template <class T>
std::byte* bytes_of(const std::vector<T>& values) {
  return values.empty() ? nullptr : reinterpret_cast<std::byte*>(const_cast<T*>(values.data()));
}

bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

/// Two heads that lie side by side in each row, as a transformer keeps them, and share one mask.
struct Heads {
  static constexpr int64_t count = 2;
  static constexpr float scale = 1.5f;

  Heads(Dice& dice, int64_t queries, int64_t depth, int64_t keys, int64_t columns)
      : q(dice.fractions(queries * count * depth)),
        k(dice.fractions(keys * count * depth)),
        v(dice.fractions(keys * count * columns)),
        shape{.queries = {queries},
              .depth = depth,
              .keys = keys,
              .columns = columns,
              .key_rows = {4 * count * depth},
              .value_rows = {4 * count * columns},
              .repeats = {{count}},
              .steps = {{ScoreStep::multiply, scale}}} {
    PerOperand<int64_t>&by_query = shape.queries.strides, &by_head = shape.repeats[0].strides;
    by_head[Of::q] = by_head[Of::k] = 4 * depth;
    by_head[Of::v] = by_head[Of::out] = 4 * columns;
    by_query[Of::q] = 4 * count * depth;
    by_query[Of::out] = 4 * count * columns;
  }

  /// Runs each loop's tasks one by one, the last first, and counts them.
  std::vector<float> attend(Isa isa, int threads, int64_t* tasks = nullptr) const {
    std::vector<float> out(shape.queries.count * count * shape.columns, NAN);
    AttentionData data{};
    data[Of::q] = bytes_of(q);
    data[Of::k] = bytes_of(k);
    data[Of::v] = bytes_of(v);
    data[Of::out] = bytes_of(out);
    data[Of::mask] = bytes_of(mask);
    data[Of::span] = bytes_of(span);
    AttentionShape masked = shape;
    if (!mask.empty()) {
      masked.steps.push_back({ScoreStep::add});
      masked.queries.strides[Of::mask] = 4 * shape.keys;
    }
    const Attention attention(isa, masked, threads);
    const std::shared_ptr<void> scratch = allocate(attention.scratch_bytes());
    std::memset(scratch.get(), 0xff, attention.scratch_bytes());
    attention.run(data, static_cast<std::byte*>(scratch.get()), [&](int64_t task_count, Task task) {
      if (tasks) *tasks += task_count;
      for (int64_t i = task_count; i-- > 0;) task(i, static_cast<int>(i % threads));
    });
    return out;
  }

  std::vector<double> expected() const {
    std::vector<double> out;
    for (int64_t row = 0; row < shape.queries.count * count; ++row) {
      std::vector<double> sums(shape.columns);
      const int64_t position = shape.position + row / count;
      double total = 0;
      for (int64_t key = 0; key < shape.keys; ++key) {
        if (key < position - shape.left || key > position + shape.right) continue;
        const int64_t partner = key * count + row % count;
        double score = 0;
        for (int64_t d = 0; d < shape.depth; ++d)
          score += double{q[row * shape.depth + d]} * k[partner * shape.depth + d];
        const double weight =
            std::exp(score * scale + (mask.empty() ? 0 : mask[row / count * shape.keys + key]));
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
  std::vector<KeySpan> span;
  AttentionShape shape;
};

TEST(Attention, MatchesAPlainLoop) {
  Dice dice;
  for (int trial = 0; trial < 100; ++trial) {
    const int64_t keys = trial < 80 ? trial + 1 : dice.between(250, 800);
    Heads heads(dice, dice.between(1, 30), dice.between(0, 33), keys, dice.between(1, 70));
    if (dice.toss()) heads.mask = dice.whole_numbers(heads.shape.queries.count * keys);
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
    for (const Isa isa : available_isas())
      ASSERT_TRUE(same_bits(heads.attend(isa, 1), heads.attend(isa, 5))) << name_of(isa);
  }
}

TEST(Attention, HandlesMaskedBlocksAndUndefinedRows) {
  Dice dice;
  constexpr int64_t keys = 1100;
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
  for (const int64_t queries : {1, 4, 7, 47, 48, 130}) {
    Heads heads(dice, queries, 16, dice.between(513, 2100), 19);
    heads.shape.position = heads.shape.keys - queries;
    heads.shape.left = dice.toss() ? unbounded : 700;
    heads.shape.right = dice.toss() ? unbounded : 0;
    ASSERT_NO_FATAL_FAILURE(heads.check());
    for (const Isa isa : available_isas()) {
      for (const int threads : {2, 3, 128})
        EXPECT_TRUE(same_bits(heads.attend(isa, threads), heads.attend(isa, 1))) << queries << " queries";
    }
  }
}

TEST(Attention, SplitsTheKeysThatAFewQueriesSeeAndNoOthers) {
  Dice dice;
  Heads heads(dice, 1, 8, 8192, 8);
  const auto tasks_per_head = [&] {
    int64_t tasks = 0;
    heads.attend(active_isa(), 1, &tasks);
    return tasks / Heads::count;
  };
  EXPECT_EQ(tasks_per_head(), 16 + 1);
  heads.span = {{511, 512}};
  EXPECT_EQ(tasks_per_head(), 1);
  heads.span = {{8191, 8192}};
  heads.shape.left = 1023;
  EXPECT_EQ(tasks_per_head(), 2 + 1);
}

TEST(Attention, GivesTheSameBitsInACacheOfAnyCapacity) {
  Dice dice;
  for (const int64_t used : {100, 512, 513, 1500}) {
    Heads heads(dice, 3, 8, 4096, 8);
    heads.span = {{used - 3, used}};
    const std::vector<float> roomy = heads.attend(active_isa(), 1);
    heads.shape.keys = used;
    EXPECT_TRUE(same_bits(heads.attend(active_isa(), 1), roomy)) << used << " keys";
  }
}

TEST(NarrowRows, ReadsEverySixteenBitValue) {
  std::vector<uint16_t> stored(1 << 16);
  for (size_t i = 0; i < stored.size(); ++i) stored[i] = static_cast<uint16_t>(i);
  for (const ElementType type : {ElementType::f16, ElementType::bf16}) {
    std::vector<float> wanted(stored.size()), out(stored.size());
    convert(wanted.data(), ElementType::f32, stored.data(), type, std::ssize(stored));
    for (const Isa isa : available_isas()) {
      const NarrowRowKernels& all = kernels<NarrowRowKernels>(isa);
      for (const int64_t columns : {2, 64}) {
        (type == ElementType::f16 ? all.f16 : all.bf16)
            .widen(out.data(), {bytes_of(stored), std::ssize(stored) / columns, columns, 2 * columns});
        for (size_t i = 0; i < out.size(); ++i)
          ASSERT_TRUE(std::isnan(wanted[i]) ? std::isnan(out[i]) : out[i] == wanted[i]) << name_of(isa) << i;
      }
    }
  }
}

TEST(NarrowRows, MultiplyAsTheirWidenedValuesDo) {
  Dice dice;
  for (const Isa isa : available_isas()) {
    const NarrowRowKernels& all = kernels<NarrowRowKernels>(isa);
    for (int trial = 0; trial < 80; ++trial) {
      const RowKernels narrow = std::array{all.f16, all.bf16, all.int8, all.int4}[trial % 4];
      const int64_t rows = dice.between(0, 14), columns = narrow_row_unit * dice.between(1, 4),
                    count = dice.between(1, 5), stride = 2 * columns + 2, longest = std::max(rows, columns);
      std::vector<uint8_t> stored(rows * stride);
      for (uint8_t& byte : stored) byte = static_cast<uint8_t>(dice.between(0, 255) & 0xbf);  // no NaN
      const std::vector<float> scales = dice.fractions(columns), in = dice.fractions(count * longest);
      const StoredRows source{bytes_of(stored), rows, columns, stride, scales.data()};
      std::vector<float> widened(rows * columns);
      narrow.widen(widened.data(), source);
      for (const auto product : {&RowKernels::dot, &RowKernels::accumulate}) {
        std::vector<float> out = dice.fractions(count * longest), expected = out;
        (narrow.*product)({count, in.data(), longest, out.data(), longest}, source);
        (kernels<RowKernels>(isa).*product)({count, in.data(), longest, expected.data(), longest},
                                            {bytes_of(widened), rows, columns, 4 * columns});
        ASSERT_EQ(out, expected) << name_of(isa) << ", trial " << trial;
      }
    }
  }
}

TEST(NarrowRows, ScalesQuantisedValues) {
  Dice dice;
  constexpr int64_t rows = 3;
  for (int64_t columns = 2; columns <= 50; columns += 2) {
    const std::vector<float> scales = dice.fractions(columns);
    const int64_t stride = columns + 1;
    std::vector<uint8_t> stored(rows * stride);
    for (uint8_t& byte : stored) byte = static_cast<uint8_t>(dice.between(0, 255));
    std::vector<float> as_int8, as_int4, out(rows * columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      const uint8_t* row = &stored[i / columns * stride];
      const int64_t j = i % columns;
      as_int8.push_back(static_cast<float>(static_cast<int8_t>(row[j])) * scales[j]);
      as_int4.push_back(static_cast<float>((row[j / 2] >> (j % 2 * 4) & 15) - int4_zero_point) * scales[j]);
    }
    for (const Isa isa : available_isas()) {
      const StoredRows source{bytes_of(stored), rows, columns, stride, scales.data()};
      kernels<NarrowRowKernels>(isa).int8.widen(out.data(), source);
      ASSERT_EQ(out, as_int8) << name_of(isa);
      kernels<NarrowRowKernels>(isa).int4.widen(out.data(), source);
      ASSERT_EQ(out, as_int4) << name_of(isa);
    }
  }
}

}  // namespace
}  // namespace lissom
