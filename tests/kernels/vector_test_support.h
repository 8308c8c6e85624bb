// What the tests of the arithmetic kernels share.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "base/os/cpu.h"

namespace lissom {

/// A suite that runs on every available instruction set.
class OnEachIsa : public testing::TestWithParam<Isa> {};

#define LISSOM_TEST_ON_EACH_ISA(suite)                                   \
  using suite = OnEachIsa;                                               \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(available_isas()), \
                           [](const auto& info) { return std::string(name_of(info.param)); })

/// Around the multiples of every vector width and unrolling.
inline constexpr int64_t lengths[] = {1,  2,  3,  4,  5,  7,  8,  9,   15,  16, 17,
                                      24, 31, 32, 33, 63, 64, 65, 100, 129, 600};

inline std::vector<float> random_floats(int64_t count, float low = -4, float high = 4, uint32_t seed = 1) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> distribution(low, high);
  std::vector<float> values(static_cast<size_t>(count));
  for (float& value : values) value = distribution(engine);
  return values;
}

/// The elements that a tile spans, so that a sanitizer sees any access beyond it.
inline int64_t extent(int64_t rows, int64_t columns, int64_t stride) { return (rows - 1) * stride + columns; }

/// Infinities and NaN must match.
inline bool close(float actual, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  return actual == static_cast<float>(expected) ||
         (std::isfinite(expected) && std::fabs(actual - expected) <= tolerance);
}

}  // namespace lissom
