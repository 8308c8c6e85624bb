#include "kernels/elementwise/typed.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <limits>
#include <numbers>

#include "kernels/elementwise/arcs.h"
#include "kernels/vector_test_support.h"

namespace lissom {
namespace {

using enum ElementType;

class TypedTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!loops) GTEST_SKIP() << "this instruction set has no typed loops";
  }
  const TypedKernels* loops = typed_kernels();
};

/// No whole group, only whole groups, and both.
constexpr int64_t typed_counts[] = {1, 3, 64, 1021};

/// Values at the limits of each type, among ordinary ones.
template <class T>
std::vector<T> edgy(int64_t count, uint32_t seed) {
  std::mt19937_64 engine(seed);
  std::vector<T> values(static_cast<size_t>(count));
  for (T& value : values) {
    const uint64_t bits = (uint64_t{1} << engine() % 9 * 8 % 64 << engine() % 2 * 7) + engine() % 3 - 1;
    const uint64_t whole = engine() % 3 ? bits : engine() % 2 ? engine() % 70 : engine();
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(engine() % 2 ? whole : 0 - whole);
    } else {
      const double choices[] = {NAN, HUGE_VAL, static_cast<double>(whole) + 0.5, static_cast<double>(whole)};
      value = static_cast<T>(choices[std::min<uint64_t>(engine() % 12, 2 + engine() % 2)]);
      if (engine() % 2) value = -value;
    }
  }
  return values;
}

template <class T>
bool same_number(T a, T b) {
  return a == b || (a != a && b != b);
}

template <class R, class T, class Plain>
void expect_pairs(BlockFunction loop, Plain plain) {
  for (const int64_t count : typed_counts) {
    const std::vector<T> a = edgy<T>(count, 1), b = edgy<T>(count, 2);
    std::vector<R> y(a.size());
    loop({y.data(), {a.data(), b.data()}, count, {}});
    for (size_t i = 0; i < y.size(); ++i)
      ASSERT_TRUE(same_number(y[i], static_cast<R>(plain(a[i], b[i]))))
          << +a[i] << " " << +b[i] << " " << +y[i];
  }
}

template <class Check>
void for_each_type(Check check) {
  [&](auto... values) { (check(values, element_type_of<decltype(values)>()), ...); }(
      uint8_t{}, int8_t{}, uint16_t{}, int16_t{}, uint32_t{}, int32_t{}, uint64_t{}, int64_t{}, double{});
}

template <class T>
T plain_fold(Reduction reduction, T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (reduction == Reduction::sum) return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
  if (reduction == Reduction::product) return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
  return b != b ? b : reduction == Reduction::max ? std::max(a, b) : std::min(a, b);
}

TEST_F(TypedTest, ArithmeticAndComparisons) {
  for_each_type([&]<class T>(T, ElementType type) {
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    constexpr Binary operations[] = {Binary::add, Binary::mul, Binary::max, Binary::min};  // by Reduction
    for (int i = 0; i < 4; ++i) {
      expect_pairs<T, T>(loops->binary(operations[i], type),
                         [&](T a, T b) { return plain_fold(static_cast<Reduction>(i), a, b); });
    }
    expect_pairs<T, T>(loops->binary(Binary::sub, type), std::minus<Wide>());
    expect_pairs<uint8_t, T>(loops->compare(Comparison::equal, type), std::equal_to<T>());
    expect_pairs<uint8_t, T>(loops->compare(Comparison::less, type), std::less<T>());
    if constexpr (std::is_integral_v<T> && sizeof(T) >= 4) {
      constexpr uint64_t width = 8 * sizeof(T);
      expect_pairs<T, T>(loops->shift(true, type), [](Wide x, Wide by) { return by < width ? x << by : 0; });
      expect_pairs<T, T>(loops->shift(false, type),
                         [](T x, Wide by) { return by < width ? x >> by : x >> (width - 1) >> 1; });
    }
  });
  expect_pairs<uint8_t, double>(loops->compare(Comparison::less_or_equal, f64), std::less_equal<>());
  expect_pairs<double, double>(loops->binary(Binary::div, f64), std::divides<>());
  expect_pairs<int32_t, int32_t>(loops->binary(Binary::div, i32),
                                 [](int64_t a, int64_t b) { return b ? a / b : INT32_MIN; });
}

TEST_F(TypedTest, AZeroIsFoundAnywhere) {
  for (size_t place = 0; place < 20; ++place) {
    std::vector<int32_t> values(20, 7);
    values[place] = 0;
    EXPECT_EQ(loops->has_zero(values.data(), 19), place < 19);
  }
}

TEST_F(TypedTest, SelectionAndRepetition) {
  for_each_type([&]<class T>(T, ElementType) {
    for (const int64_t count : typed_counts) {
      const std::vector<T> a = edgy<T>(count, 1), b = edgy<T>(count, 2);
      const std::vector<uint8_t> mask = edgy<uint8_t>(count, 3);
      std::vector<T> y = a, repeated(a.size() * 37 + gather_slack / sizeof(T));
      loops->gather(repeated.data(), a.data(), sizeof(T), count, 37, 1, 0);
      for (size_t i = 0; i < a.size() * 37; ++i) ASSERT_TRUE(same_number(repeated[i], a[i / 37]));
      if (sizeof(T) == 4) continue;
      loops->select(sizeof(T))({y.data(), {mask.data(), y.data(), b.data()}, count, {}});
      for (size_t i = 0; i < y.size(); ++i) ASSERT_TRUE(same_number(y[i], mask[i] ? a[i] : b[i]));
    }
  });
}

TEST_F(TypedTest, StepsLeadToWhatConvertGives) {
  const auto expect_from = [&]<class T>(T, ElementType type) {
    for (const ElementType to : {boolean, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64, i4}) {
      for (const int64_t count : typed_counts) {
        const std::vector<T> x = edgy<T>(count, 1);
        std::vector<uint8_t> expected(x.size() * size_of(to)), y(x.size() * sizeof(T));
        convert(expected.data(), to, x.data(), type, count);
        std::memcpy(y.data(), x.data(), y.size());
        for (ElementType from = type; from != to;) {
          const ConversionStep step = loops->convert(from, to);
          std::vector<uint8_t> next(x.size() * size_of(step.type));
          step.function ? step.function({next.data(), {y.data()}, count, {.from = from, .to = step.type}})
                        : convert(next.data(), step.type, y.data(), from, count);
          y = next;
          from = step.type;
        }
        ASSERT_TRUE(y == expected) << static_cast<int>(type) << " to " << static_cast<int>(to);
      }
    }
  };
  for_each_type(expect_from);
  expect_from(float{}, f32);
}

TEST_F(TypedTest, TruncationGivesTheLowestValueWhereNothingFits) {
  const auto plain = [](double x, double) {
    return std::fabs(x) < 0x1p31 ? static_cast<int32_t>(x) : INT32_MIN;
  };
  const auto plain_unsigned = [&](double x, double) {
    return x >= 0x1p31 ? plain(x - 0x1p31, 0) ^ INT32_MIN : plain(x, 0);
  };
  expect_pairs<int32_t, float>(loops->truncate(f32, i32), plain);
  expect_pairs<int32_t, double>(loops->truncate(f64, i32), plain);
  expect_pairs<int32_t, float>(loops->truncate(f32, u32), plain_unsigned);
  expect_pairs<int32_t, double>(loops->truncate(f64, u32), plain_unsigned);
  const auto plain_long = [](double x, double) {
    return std::fabs(x) < 0x1p63 ? static_cast<int64_t>(x) : INT64_MIN;
  };
  expect_pairs<int64_t, float>(loops->truncate(f32, i64), plain_long);
  expect_pairs<int64_t, double>(loops->truncate(f64, i64), plain_long);
  const std::vector<float> small = random_floats(101, -9, 9);
  std::vector<int64_t> wholes(small.size());
  loops->truncate(f32, i64)({wholes.data(), {small.data()}, std::ssize(small), {}});
  for (size_t i = 0; i < small.size(); ++i) ASSERT_EQ(wholes[i], plain_long(small[i], 0));
}

TEST_F(TypedTest, Reductions) {
  for_each_type([&]<class T>(T, ElementType type) {
    for (const Reduction reduction : {Reduction::sum, Reduction::product, Reduction::max, Reduction::min}) {
      if (!loops->reduce(reduction, type, true)) continue;
      for (const int64_t columns : lengths) {
        constexpr int64_t rows = 5;
        std::vector<T> x = edgy<T>(extent(rows, columns, columns + 1), 1);
        for (size_t i = 0; type == f64 && i < x.size(); ++i)  // so that any order gives the same
          x[i] = static_cast<T>(i == 70 ? NAN : i % 11 ? 1 : -std::ldexp(1, static_cast<int>(i % 5)));
        std::vector<T> of_rows(rows), of_columns(static_cast<size_t>(columns));
        loops->reduce(reduction, type, true)({of_rows.data(), x.data(), rows, columns, columns + 1});
        loops->reduce(reduction, type, false)({of_columns.data(), x.data(), rows, columns, columns + 1});
        const auto fold = [&](int64_t first, int64_t count, int64_t stride) {
          T total = x[first];
          for (int64_t i = 1; i < count; ++i) total = plain_fold(reduction, total, x[first + i * stride]);
          return total;
        };
        for (int64_t i = 0; i < rows; ++i)
          ASSERT_TRUE(same_number(of_rows[i], fold(i * (columns + 1), columns, 1)));
        for (int64_t i = 0; i < columns; ++i)
          ASSERT_TRUE(same_number(of_columns[i], fold(i, rows, columns + 1)));
      }
    }
  });
}

/// Over special values, and over magnitudes from the least to the largest, with both signs.
template <class T>
void expect_within(BlockFunction loop, double plain(double), double ulps) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> x = {0, 0.5, 1, 2.5, 709.7f, 710, 744, 745.1f, 746, Limits::infinity(), Limits::quiet_NaN()};
  for (int i = Limits::min_exponent - 9; i < Limits::max_exponent; ++i) x.push_back(std::ldexp(T{1.3f}, i));
  for (int i = 1; i < 3000; ++i)
    x.insert(x.end(), {static_cast<T>(i * std::numbers::pi / 2), static_cast<T>(i / 2999.0),
                       static_cast<T>(i / 131.0)});
  for (size_t i = x.size(); i-- > 0;) x.push_back(-x[i]);
  x.push_back(3);  // for an odd count
  std::vector<T> y = x;
  loop({y.data(), {y.data()}, std::ssize(y), {}});
  for (size_t i = 0; i < x.size(); ++i) {
    const auto expected = static_cast<T>(plain(x[i]));
    const T size = std::fabs(expected), ulp = std::nextafter(size, Limits::infinity()) - size;
    ASSERT_TRUE(same_number(y[i], expected) || std::fabs(y[i] - expected) <= ulps * ulp)
        << x[i] << " " << y[i];
    ASSERT_TRUE(y[i] != y[i] || std::signbit(y[i]) == std::signbit(expected)) << x[i];
  }
}

TEST_F(TypedTest, FunctionsOfDoubles) {
  expect_within<double>(loops->unary(Unary::abs), [](double x) { return std::fabs(x); }, 0);
  expect_within<double>(loops->unary(Unary::neg), [](double x) { return -x; }, 0);
  expect_within<double>(loops->unary(Unary::reciprocal), [](double x) { return 1 / x; }, 0);
  expect_within<double>(loops->unary(Unary::sqrt), [](double x) { return std::sqrt(x); }, 0);
  expect_within<double>(loops->unary(Unary::floor), [](double x) { return std::floor(x); }, 0);
  expect_within<double>(loops->unary(Unary::ceil), [](double x) { return std::ceil(x); }, 0);
  expect_within<double>(loops->unary(Unary::round), [](double x) { return std::nearbyint(x); }, 0);
  expect_within<double>(loops->unary(Unary::exp), [](double x) { return std::exp(x); }, 2);
  expect_within<double>(loops->unary(Unary::tanh), [](double x) { return std::tanh(x); }, 4);
  expect_within<double>(loops->unary(Unary::sigmoid), [](double x) { return 1 / (1 + std::exp(-x)); }, 4);
  expect_within<double>(loops->unary(Unary::sin), [](double x) { return std::sin(x); }, 3);
  expect_within<double>(loops->unary(Unary::cos), [](double x) { return std::cos(x); }, 3);
}

LISSOM_TEST_ON_EACH_ISA(ArcTest);

TEST_P(ArcTest, StaysWithinThreeUlp) {
  const ArcKernels& arcs = kernels<ArcKernels>(GetParam());
  expect_within<float>(arcs.sine, [](double x) { return std::asin(x); }, 3);
  expect_within<float>(arcs.cosine, [](double x) { return std::acos(x); }, 3);
  expect_within<float>(arcs.tangent, [](double x) { return std::atan(x); }, 3);
}

}  // namespace
}  // namespace lissom
