#pragma once

#include <cmath>

namespace lissom {

/// Whether multiplying a float by 1 / divisor always gives what dividing it does.
inline bool has_exact_reciprocal(double divisor) {
  int exponent = 0;
  return std::fabs(std::frexp(divisor, &exponent)) == 0.5 && exponent > -126 && exponent <= 127;
}

}  // namespace lissom
