#include "kernels/elementwise/unary.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <numbers>

#include "kernels/vector_test_support.h"

namespace lissom {
namespace {

LISSOM_TEST_ON_EACH_ISA(UnaryTest);

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// The error may be `ulps` of the result, plus `of_input` times |x|, plus `floor`.
struct Function {
  UnaryOperation operation;
  double (*exact)(double);
  double ulps = 0;
  double of_input = 0;
  double floor = 0;
};

const Function functions[] = {
    {{Unary::identity}, [](double x) { return x; }},
    {{Unary::affine, 0.5f, 3}, [](double x) { return 0.5 * x + 3; }, 1},
    {{Unary::clamp, -1, 6}, [](double x) { return std::clamp(x, -1.0, 6.0); }},
    {{Unary::clamp, 2, 1}, [](double x) { return x == x ? 1 : x; }},
    {{Unary::leaky_relu, 0.25f}, [](double x) { return x < 0 ? x / 4 : x; }},
    {{Unary::hard_sigmoid, 0.25f, 0.5f}, [](double x) { return std::clamp(x / 4 + 0.5, 0.0, 1.0); }, 1},
    {{Unary::hard_swish, 0.25f, 0.5f}, [](double x) { return x * std::clamp(x / 4 + 0.5, 0.0, 1.0); }, 2},
    {{Unary::swish, 2}, [](double x) { return x * sigmoid(2 * x); }, 8, 0, 1e-36},
    {{Unary::gelu}, [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }, 0, 4e-7, 1e-44},
    {{Unary::gelu_tanh},
     [](double x) { return x * sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)); },
     0,
     3e-7,
     1e-44},
    {{Unary::sigmoid}, sigmoid, 7, 0, 2e-38},
    {{Unary::softplus},
     [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); },
     7,
     0,
     2e-38},
    {{Unary::tanh}, [](double x) { return std::tanh(x); }, 7},
    {{Unary::erf}, [](double x) { return std::erf(x); }, 7},
    {{Unary::exp}, [](double x) { return std::exp(x); }, 3},
    {{Unary::log}, [](double x) { return std::log(x); }, 2},
    {{Unary::sin}, [](double x) { return std::sin(x); }, 4},
    {{Unary::cos}, [](double x) { return std::cos(x); }, 4},
    {{Unary::sqrt}, [](double x) { return std::sqrt(x); }},
    {{Unary::reciprocal}, [](double x) { return 1 / x; }},
    {{Unary::square}, [](double x) { return x * x; }},
    {{Unary::abs}, [](double x) { return std::fabs(x); }},
    {{Unary::neg}, [](double x) { return -x; }},
    {{Unary::floor}, [](double x) { return std::floor(x); }},
    {{Unary::ceil}, [](double x) { return std::ceil(x); }},
    {{Unary::round}, [](double x) { return std::nearbyint(x); }},
};

/// Floats of every magnitude, many where the functions bend, and the special ones.
std::vector<float> samples() {
  std::vector<float> values = random_floats(60000, -10, 10);
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 65521)
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  for (int quarters = 1; quarters < 400000; quarters += 1 + quarters / 1000)
    values.push_back(static_cast<float>(quarters * std::numbers::pi / 2));
  for (const float x : {0.0f, 0.5f, 1.0f, 1.5f, 2.5f, 87.0f, 88.7f, 88.8f, 103.0f, FLT_TRUE_MIN, FLT_MIN,
                        FLT_MAX, HUGE_VALF, NAN})
    values.insert(values.end(), {x, -x});
  return values;
}

std::vector<float> applied(Isa isa, UnaryOperation operation, std::vector<float> values) {
  kernels<UnaryKernels>(isa).apply(operation, values.data(), 0, values.data(), 0, 1, std::ssize(values));
  return values;
}

TEST_P(UnaryTest, ErrorsAreWithinTheStatedBounds) {
  const std::vector<float> x = samples();
  for (const Function& function : functions) {
    const std::vector<float> y = applied(GetParam(), function.operation, x);
    for (size_t i = 0; i < x.size(); ++i) {
      const double exact = function.exact(x[i]);
      const double ulp =
          std::ldexp(1.0, std::ilogb(std::fmin(std::fmax(std::fabs(exact), FLT_MIN), FLT_MAX)) - 23);
      const double of_input = std::isfinite(x[i]) ? function.of_input * std::fabs(x[i]) : 0;
      if (close(y[i], exact, function.ulps * ulp + of_input + function.floor)) continue;
      ADD_FAILURE() << "function " << &function - functions << " of " << x[i] << " gives " << y[i]
                    << ", which is " << (y[i] - exact) / ulp << " ulp from " << exact;
      break;
    }
  }
}

TEST_P(UnaryTest, SaturatesExactly) {
  const std::vector<float> far = {-1e30f, -100, 20, 1e30f};
  EXPECT_EQ(applied(GetParam(), {Unary::tanh}, far), (std::vector<float>{-1, -1, 1, 1}));
  EXPECT_EQ(applied(GetParam(), {Unary::erf}, far), (std::vector<float>{-1, -1, 1, 1}));
  EXPECT_EQ(applied(GetParam(), {Unary::sigmoid}, far), (std::vector<float>{0, 0, 1, 1}));
  EXPECT_EQ(applied(GetParam(), {Unary::gelu}, far), (std::vector<float>{0, 0, 20, 1e30f}));
  EXPECT_EQ(applied(GetParam(), {Unary::exp}, {0, -1e30f}), (std::vector<float>{1, 0}));
}

TEST_P(UnaryTest, GeluKeepsItsDigitsInTheTail) {
  const std::vector<float> x = random_floats(1000, -5, -1);
  const std::vector<float> y = applied(GetParam(), {Unary::gelu}, x);
  for (size_t i = 0; i < x.size(); ++i)
    ASSERT_NEAR(y[i] / (x[i] / 2 * std::erfc(-x[i] / std::numbers::sqrt2)), 1, 5e-4);
}

TEST_P(UnaryTest, AResultDoesNotDependOnItsPlaceInATile) {
  constexpr int64_t rows = 3;
  for (const Function& function : functions) {
    for (const int64_t columns : lengths) {
      for (const int64_t gap : {0, 5}) {
        const int64_t from = columns + gap;
        const int64_t to = columns + 2 * gap;
        const std::vector<float> x = random_floats(extent(rows, columns, from), 0.1f, 4);
        std::vector<float> expected(extent(rows, columns, to), -7);
        std::vector<float> y = expected;
        for (int64_t i = 0; i < rows * columns; ++i) {
          expected[i / columns * to + i % columns] =
              applied(GetParam(), function.operation, {x[i / columns * from + i % columns]})[0];
        }
        kernels<UnaryKernels>(GetParam())
            .apply(function.operation, y.data(), to, x.data(), from, rows, columns);
        ASSERT_EQ(y, expected) << "function " << &function - functions << ", " << columns << " columns";
      }
    }
  }
}

}  // namespace
}  // namespace lissom
