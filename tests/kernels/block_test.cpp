#include "kernels/elementwise/block.h"

#include <cstring>

#include "kernels/vector_test_support.h"

namespace lissom {
namespace {

LISSOM_TEST_ON_EACH_ISA(BlockTest);

using Bytes = std::vector<uint8_t>;

Bytes random_bytes(int64_t count, uint32_t seed, unsigned limit = 256) {
  std::mt19937 engine(seed);
  Bytes bytes(static_cast<size_t>(count));
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(engine() % limit);
  return bytes;
}

/// Small integers, so that ties are common and sums of products exact, and some NaN.
std::vector<float> awkward_floats(int64_t count, uint32_t seed) {
  std::vector<float> values = random_floats(count, -3, 4, seed);
  for (float& value : values) value = value > 3.5f ? NAN : std::floor(value);
  return values;
}

float plain_binary(Binary operation, float a, float b) {
  switch (operation) {
    case Binary::add: return a + b;
    case Binary::sub: return a - b;
    case Binary::mul: return a * b;
    case Binary::div: return a / b;
    case Binary::min: return std::isunordered(a, b) ? NAN : std::fmin(a, b);
    case Binary::max: return std::isunordered(a, b) ? NAN : std::fmax(a, b);
    default: return a < 0 ? a * b : a;
  }
}

TEST_P(BlockTest, ArithmeticInPlace) {
  const BlockKernels& table = kernels<BlockKernels>(GetParam());
  for (const int64_t count : lengths) {
    const std::vector<float> a = awkward_floats(count, 1), b = awkward_floats(count, 2),
                             c = awkward_floats(count, 3);
    for (int operation = 1; operation <= static_cast<int>(Binary::prelu); ++operation) {
      std::vector<float> y = a;
      table.binary[operation]({y.data(), {y.data(), b.data()}, count, {}});
      for (int64_t i = 0; i < count; ++i)
        ASSERT_TRUE(close(y[i], plain_binary(static_cast<Binary>(operation), a[i], b[i]), 0))
            << operation << " at " << i;
    }
    std::vector<float> y = c;
    table.multiply_add({y.data(), {a.data(), b.data(), y.data()}, count, {}});
    for (int64_t i = 0; i < count; ++i) ASSERT_TRUE(close(y[i], a[i] * b[i] + c[i], 0)) << i;
  }
}

TEST_P(BlockTest, HalfPrecisionAgreesWithConvert) {
  const BlockKernels& table = kernels<BlockKernels>(GetParam());
  for (const int64_t count : lengths) {
    for (const float range : {1e-4f, 1.0f, 1e5f}) {
      const std::vector<float> x = random_floats(count, -range, range);
      std::vector<uint16_t> halves(count), expected_halves(count);
      std::vector<float> back(count), expected_back(count);
      convert(expected_halves.data(), ElementType::f16, x.data(), ElementType::f32, count);
      convert(expected_back.data(), ElementType::f32, expected_halves.data(), ElementType::f16, count);
      for (int64_t i = 0; i < count; ++i) {
        const bool overflows = std::fabs(x[i]) >= 65520;
        ASSERT_TRUE(
            close(expected_back[i], overflows ? x[i] * HUGE_VAL : x[i], std::fabs(x[i]) * 0x1p-11 + 0x1p-25));
      }
      if (!table.narrow_f16) continue;
      table.narrow_f16({halves.data(), {x.data()}, count, {}});
      table.widen_f16({back.data(), {halves.data()}, count, {}});
      ASSERT_EQ(halves, expected_halves);
      ASSERT_EQ(back, expected_back);
    }
  }
}

template <class T>
void expect_comparisons(const BlockFunction (&functions)[3], const std::vector<T>& a,
                        const std::vector<T>& b) {
  for (int comparison = 0; comparison < 3; ++comparison) {
    Bytes y(a.size(), 7), expected;
    functions[comparison]({y.data(), {a.data(), b.data()}, std::ssize(a), {}});
    for (size_t i = 0; i < a.size(); ++i)
      expected.push_back(comparison == 0 ? a[i] == b[i] : comparison == 1 ? a[i] < b[i] : a[i] <= b[i]);
    ASSERT_EQ(y, expected) << comparison;
  }
}

TEST_P(BlockTest, Comparisons) {
  const BlockKernels& table = kernels<BlockKernels>(GetParam());
  for (const int64_t count : lengths) {
    expect_comparisons(table.compare_f32, awkward_floats(count, 1), awkward_floats(count, 2));
  }
}

TEST_P(BlockTest, BitwiseOperationsCoverWholeElements) {
  for (const int64_t count : lengths) {
    const Bytes a = random_bytes(2 * count, 1), b = random_bytes(2 * count, 2);
    for (int operation = 0; operation < 3; ++operation) {
      Bytes y = a;
      kernels<BlockKernels>(GetParam())
          .bitwise[operation]({y.data(), {y.data(), b.data()}, count, {.to = ElementType::u16}});
      for (size_t i = 0; i < y.size(); ++i)
        ASSERT_EQ(y[i], operation == 0 ? a[i] & b[i] : operation == 1 ? a[i] | b[i] : a[i] ^ b[i]);
    }
  }
}

TEST_P(BlockTest, Select) {
  for (int log_size = 0; log_size < 5; ++log_size) {
    for (const int64_t count : lengths) {
      const Bytes condition = random_bytes(count, 1, 2), yes = random_bytes(count << log_size, 2),
                  no = random_bytes(count << log_size, 3);
      Bytes y = no;
      kernels<BlockKernels>(GetParam())
          .select[log_size]({y.data(), {condition.data(), yes.data(), y.data()}, count, {}});
      for (size_t i = 0; i < y.size(); ++i) ASSERT_EQ(y[i], condition[i >> log_size] ? yes[i] : no[i]);
    }
  }
}

TEST_P(BlockTest, Gather) {
  constexpr int64_t rows = 3;
  for (const int64_t size : {1, 2, 4, 8, 16}) {
    for (const int64_t columns : lengths) {
      for (const int64_t row_stride : {int64_t{0}, int64_t{1}, columns + 3, -columns}) {
        for (const int64_t column_stride : {0, 1, 3, -1}) {
          const int64_t down = (rows - 1) * row_stride, across = (columns - 1) * column_stride;
          const Bytes source = random_bytes((std::abs(down) + std::abs(across) + 1) * size, 1);
          const uint8_t* origin =
              source.data() - (std::min<int64_t>(down, 0) + std::min<int64_t>(across, 0)) * size;
          Bytes block(rows * columns * size + gather_slack);
          kernels<BlockKernels>(GetParam())
              .gather(block.data(), origin, size, rows, columns, row_stride, column_stride);
          for (int64_t i = 0; i < rows * columns; ++i) {
            const uint8_t* element = origin + (i / columns * row_stride + i % columns * column_stride) * size;
            ASSERT_EQ(std::memcmp(&block[i * size], element, size), 0)
                << size << " bytes, " << columns << " columns, strides " << row_stride << " and "
                << column_stride;
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace lissom
