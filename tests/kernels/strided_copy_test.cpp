#include "kernels/copy/strided_copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "base/text.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

using Buffer = std::vector<std::byte>;

Buffer noise(int64_t size, uint32_t seed) {
  Buffer bytes(static_cast<size_t>(size));
  for (std::byte& byte : bytes) byte = static_cast<std::byte>((seed = seed * 1664525 + 1013904223) >> 24);
  return bytes;
}

/// A strided array in a buffer that fits it exactly, but for one byte in front to make it unaligned.
struct Array {
  Array(int64_t size, const Shape& shape, const Shape& strides, uint32_t seed) {
    int64_t extent = size;
    for (size_t i = 0; i < shape.size(); ++i) {
      const int64_t reach = std::max<int64_t>(shape[i] - 1, 0) * strides[i] * size;
      extent += std::abs(reach);
      if (reach < 0) origin -= reach;
    }
    bytes = noise(extent + 1, seed);
  }
  std::byte* data() { return bytes.data() + origin; }

  Buffer bytes;
  int64_t origin = 1;
};

void expect_copy(int64_t size, const Shape& shape, const Shape& target_strides, const Shape& source_strides) {
  SCOPED_TRACE(format_text("{} bytes, shape {}, from {} to {}", size, shape, source_strides, target_strides));
  Array source(size, shape, source_strides, 1);
  Array expected(size, shape, target_strides, 2);
  Array whole = expected;
  Array piecewise = expected;
  for (int64_t flat = 0, count = element_count(shape); flat < count; ++flat) {
    int64_t to = 0, from = 0, rest = flat;
    for (size_t i = 0; i < shape.size(); rest /= shape[i++]) {
      to += rest % shape[i] * target_strides[i];
      from += rest % shape[i] * source_strides[i];
    }
    std::memcpy(expected.data() + to * size, source.data() + from * size, size);
  }
  const StridedCopy copy(size, shape, target_strides, source_strides);
  copy.run(whole.data(), source.data());
  for (int64_t i = copy.piece_count(); i-- > 0;) copy.run(piecewise.data(), source.data(), i, i + 1);
  EXPECT_TRUE(whole.bytes == expected.bytes);
  EXPECT_TRUE(piecewise.bytes == expected.bytes);
}

/// Axes in any order, some with gaps, some reversed, and if allowed some repeated.
Shape random_strides(const Shape& shape, std::mt19937& random, bool may_repeat) {
  std::vector<size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (random() % 2) std::shuffle(order.begin(), order.end(), random);
  Shape strides(shape.size());
  int64_t stride = random() % 8 ? 1 : 2;
  for (const size_t axis : order) {
    if (may_repeat && random() % 6 == 0) continue;
    strides[axis] = random() % 8 ? stride : -stride;
    stride *= shape[axis] + (random() % 4 == 0);
  }
  return strides;
}

TEST(StridedCopy, MatchesAPlainLoopOnRandomLayouts) {
  std::mt19937 random(7);
  for (int round = 0; round < 3000; ++round) {
    Shape shape(random() % 6);
    for (int64_t& size : shape) size = random() % 30 ? 1 + random() % 5 : 0;
    if (!shape.empty()) shape[random() % shape.size()] = 1 + random() % 70;
    const Shape target_strides = random_strides(shape, random, false);
    expect_copy(1 << (round % 5), shape, target_strides, random_strides(shape, random, true));
  }
}

TEST(StridedCopy, CutsLargeCopiesIntoPieces) {
  for (const int64_t size : {1, 2, 4, 8, 16}) {
    expect_copy(size, {40001}, {1}, {1});
    expect_copy(size, {32769}, {1}, {0});
    expect_copy(size, {33001}, {1}, {-2});
    expect_copy(size, {3001, 13}, {14, 1}, {13, 1});
    expect_copy(size, {1500, 2, 3, 3}, {18, 9, 3, 1}, {60, 20, 5, 1});
    expect_copy(size, {9, 2, 1001, 2}, {4004, 2002, 2, 1}, {1001, 0, 1, 0});
    for (const int64_t channels : {2, 3, 5, 24, 131}) {
      const int64_t pixels = 20000 / channels + 1;
      expect_copy(size, {2, channels, pixels}, {channels * pixels, 1, channels},
                  {channels * pixels, pixels, 1});
      expect_copy(size, {2, channels, pixels}, {channels * pixels, pixels, 1},
                  {channels * pixels, 1, channels});
    }
  }
  EXPECT_GT(StridedCopy(4, {1 << 20}, {1}, {1}).piece_count(), 16);
}

void expect_tile(TileCopy kernel, int64_t size, const Tile& tile) {
  const auto extent = [&](int64_t row_stride, int64_t column_stride) {
    return (tile.rows - 1) * row_stride + (tile.columns - 1) * column_stride + size;
  };
  const Buffer source = noise(extent(tile.source_row_stride, tile.source_column_stride), 1);
  Buffer expected = noise(extent(tile.target_row_stride, tile.target_column_stride), 2);
  Buffer actual = expected;
  for (int64_t i = 0; i < tile.rows; ++i) {
    for (int64_t j = 0; j < tile.columns; ++j) {
      std::memcpy(&expected[i * tile.target_row_stride + j * tile.target_column_stride],
                  &source[i * tile.source_row_stride + j * tile.source_column_stride], size);
    }
  }
  kernel(actual.data(), source.data(), tile);
  EXPECT_TRUE(actual == expected) << tile.rows << " by " << tile.columns;
}

TEST(TileCopy, HandlesEveryRemainderOnEveryInstructionSet) {
  for (const Isa isa : available_isas()) {
    SCOPED_TRACE(name_of(isa));
    const auto& table = kernels<TileCopyKernels>(isa);
    for (int64_t bytes = 1; bytes < 1100; ++bytes) {
      expect_tile(table.move_rows, 1, {3, bytes, bytes + 3, 1, bytes + 1, 1});
    }
    for (int64_t rows = 1; rows <= 35; ++rows) {
      for (int64_t columns = 1; columns <= 35; ++columns) {
        for (const int64_t gap : {0, 1}) {
          expect_tile(table.transpose, 4, {rows, columns, 4 * (columns + gap), 4, 4, 4 * (rows + gap)});
        }
      }
    }
  }
}

}  // namespace
}  // namespace lissom
