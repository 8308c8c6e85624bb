#include "base/arithmetic.h"

#include "base/check.h"

namespace lissom {

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  check(!__builtin_add_overflow(a, b, &sum), "{} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  check(!__builtin_mul_overflow(a, b, &product), "{} * {} overflows 64 bits", a, b);
  return product;
}

}  // namespace lissom
