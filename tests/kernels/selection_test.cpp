// The kernels that pick elements: by index, by weight and by rank.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/copy/indexed_copy.h"
#include "kernels/misc/blend.h"
#include "kernels/reduce/top_k.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

TEST(IndexedCopy, MovesItemsOfAnySizeUntilAnIndexIsOutOfRange) {
  const int64_t indices[] = {2, -3, 1, 3, 0};
  for (int64_t size = 1; size <= 20; ++size) {
    std::vector<std::byte> array(3 * size), list(5 * size), rebuilt(3 * size);
    for (size_t i = 0; i < array.size(); ++i) array[i] = static_cast<std::byte>(i + 1);
    std::vector<std::byte> expected = array;
    std::ranges::rotate(expected, expected.begin() + 2 * size);
    expected.resize(list.size());

    EXPECT_EQ(gather_items(list.data(), array.data(), indices, 5, {size, 3, size}), 3);
    EXPECT_TRUE(list == expected) << size;
    EXPECT_EQ(scatter_items(rebuilt.data(), list.data(), indices, 5, {size, 3, size}), 3);
    EXPECT_TRUE(rebuilt == array) << size;
  }
}

TEST(Blend, MatchesAPlainLoopOnEveryInstructionSet) {
  std::mt19937 random(3);
  constexpr int64_t pixels = 5;
  for (const Isa isa : available_isas()) {
    for (int64_t width = 1; width <= 35; ++width) {
      for (int64_t taps_each = 0; taps_each <= 5; ++taps_each) {
        // Small dyadic numbers, whose sums are exact.
        std::vector<float> source(pixels * width), expected(pixels * width), actual(pixels * width, -1);
        for (float& x : source) x = static_cast<float>(random() % 100);
        std::vector<Sample> taps(pixels * taps_each);
        for (int64_t t = 0; t < std::ssize(taps); ++t) {
          taps[t] = {static_cast<int64_t>(random() % pixels) * width, static_cast<double>(random() % 9) / 8};
          for (int64_t i = 0; i < width; ++i) {
            expected[t / taps_each * width + i] +=
                static_cast<float>(taps[t].weight) * source[taps[t].offset + i];
          }
        }
        kernels<BlendKernels>(isa).floats(actual.data(), source.data(), taps.data(), pixels, taps_each,
                                          width);
        EXPECT_EQ(actual, expected) << name_of(isa) << ", width " << width << ", taps " << taps_each;
      }
    }
  }
}

TEST(TopK, MatchesAStableSort) {
  std::mt19937 random(4);
  for (int round = 0; round < 500; ++round) {
    std::vector<float> elements(1 + random() % 700);
    for (float& x : elements) x = static_cast<float>(random() % (1 + round)) - 20;
    const int64_t count = std::ssize(elements),
                  k = 1 + random() % (round % 3 ? std::min<int64_t>(count, 9) : count);
    const bool largest = round % 2;
    std::vector<int64_t> expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, {}, [&](int64_t i) { return largest ? -elements[i] : elements[i]; });

    std::vector<Ranked> ranking(ranking_size(count, k));
    top_k(ranking.data(), elements.data(), ElementType::f32, count, k, largest, [](int64_t) {});
    for (int64_t i = 0; i < k; ++i) ASSERT_EQ(ranking[i].index, expected[i]) << "round " << round;
  }
}

TEST(TopK, SplitsLongRowsIntoPieces) {
  std::mt19937 random(5);
  std::vector<float> elements(300'000);
  const int64_t count = std::ssize(elements);
  for (const int64_t k : {count / 4, count - 1, count}) {
    for (float& x : elements) x = k == count ? 1 : static_cast<float>(random() % 100'000);
    std::vector<int64_t> expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, {}, [&](int64_t i) { return elements[i]; });

    std::vector<Ranked> ranking(ranking_size(count, k));
    int64_t longest = 0;
    top_k(ranking.data(), elements.data(), ElementType::f32, count, k, false,
          [&](int64_t operations) { longest = std::max(longest, operations); });
    for (int64_t i = 0; i < k; ++i) ASSERT_EQ(ranking[i].index, expected[i]) << "k " << k;
    EXPECT_LE(longest, 1 << 20);
  }
}

}  // namespace
}  // namespace lissom
