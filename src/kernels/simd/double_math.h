// Elementary functions on vectors of f64, for AVX2 and NEON. Only `.isa.cpp` files include this.
//
// The series are Taylor's. Each lane is computed on its own, and NaN gives NaN.
#pragma once

#include "kernels/simd/simd.h"

#if LISSOM_AVX2 || LISSOM_NEON

namespace lissom::LISSOM_ISA::doubles {

using Doubles = double __attribute__((vector_size(sizeof(Floats))));
using LongBits = uint64_t __attribute__((vector_size(sizeof(Floats))));

inline constexpr uint64_t sign_bit = uint64_t{1} << 63;
/// Adding this rounds a small number to an integer, which the sum's low bits then hold.
inline constexpr double rounder = 0x1.8p52;

LISSOM_INLINE Doubles splat(double x) { return x - Doubles{}; }
LISSOM_INLINE LongBits bits_of(Doubles x) { return reinterpret_cast<LongBits>(x); }
LISSOM_INLINE Doubles from_bits(LongBits x) { return reinterpret_cast<Doubles>(x); }
LISSOM_INLINE Doubles abs(Doubles x) { return from_bits(bits_of(x) & ~sign_bit); }

#if LISSOM_AVX2
LISSOM_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }
LISSOM_INLINE Doubles sqrt(Doubles x) { return _mm256_sqrt_pd(x); }
LISSOM_INLINE Doubles round(Doubles x) {
  return _mm256_round_pd(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
LISSOM_INLINE Doubles floor(Doubles x) {
  return _mm256_round_pd(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}
#else
LISSOM_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
LISSOM_INLINE Doubles sqrt(Doubles x) { return vsqrtq_f64(x); }
LISSOM_INLINE Doubles round(Doubles x) { return vrndnq_f64(x); }
LISSOM_INLINE Doubles floor(Doubles x) { return vrndmq_f64(x); }
#endif

constexpr double factorial(int n) { return n == 0 ? 1 : n * factorial(n - 1); }

/// 1 / first! + x / (first + step)! + x^2 / (first + 2 step)! and so on, up to last!.
template <int first, int step, int last>
LISSOM_INLINE Doubles series([[maybe_unused]] Doubles x) {
  constexpr double coefficient = 1 / factorial(first);
  if constexpr (first == last) {
    return splat(coefficient);
  } else {
    return fma(series<first + step, step, last>(x), x, splat(coefficient));
  }
}

/// For an integer from -1022 to 1023.
LISSOM_INLINE Doubles power_of_two(Doubles n) { return from_bits(bits_of(n + (rounder + 1023)) << 52); }

/// e^x = 2^n * (1 + excess).
struct Exponential {
  Doubles n;
  Doubles excess;
};

LISSOM_INLINE Exponential split_exponential(Doubles x) {
  const Doubles n = round(x * 0x1.71547652b82fep0);
  const Doubles r = fma(n, splat(-0x1.abc9e3b39803fp-56), fma(n, splat(-0x1.62e42fefa39efp-1), x));
  return {n, fma(r * r, series<2, 1, 13>(r), r)};
}

LISSOM_INLINE Doubles exp(Doubles x) {
  const auto vanishes = x < -746.0;  // these skip the slow way through the subnormal numbers
  const auto [n, excess] = split_exponential(vanishes ? Doubles{} : x > 710.0 ? splat(710) : x);
  const Doubles half = floor(n * 0.5);  // 2^n itself may be out of range
  return vanishes ? Doubles{} : (excess + 1.0) * power_of_two(half) * power_of_two(n - half);
}

LISSOM_INLINE Doubles tanh(Doubles x) {
  const auto [n, excess] = split_exponential(2.0 * (abs(x) > 20.0 ? splat(20) : abs(x)));
  const Doubles less_one = fma(power_of_two(n), excess, power_of_two(n) - 1.0);
  return from_bits(bits_of(less_one / (less_one + 2.0)) | (bits_of(x) & sign_bit));
}

/// The sine, or if `quarter_ahead` the cosine.
LISSOM_INLINE Doubles sine(Doubles x, bool quarter_ahead) {
  // x = n pi / 2 + r. All three parts of pi / 2 are positive, which keeps the sign of -0.
  const Doubles rounded = fma(x, splat(0x1.45f306dc9c883p-1), splat(rounder));
  const Doubles n = rounded - rounder;
  const Doubles r = fma(n, splat(-0x1.c1cd129024e09p-107),
                        fma(n, splat(-0x1.1a62633145c06p-54), fma(n, splat(-0x1.921fb54442d18p0), x)));
  const LongBits quadrant = bits_of(rounded) + static_cast<uint64_t>(quarter_ahead);
  const Doubles square = -r * r;
  const Doubles near = (quadrant & 1) != 0 ? series<0, 2, 16>(square) : r * series<1, 2, 17>(square);
  Doubles result = from_bits(bits_of(near) ^ (quadrant >> 1 << 63));
  const auto far = abs(x) > 0x1p30;
  if (!any(reinterpret_cast<Ints>(far))) return result;
  for (int i = 0; i < lanes / 2; ++i) {
    if (far[i]) result[i] = quarter_ahead ? __builtin_cos(x[i]) : __builtin_sin(x[i]);
  }
  return result;
}

}  // namespace lissom::LISSOM_ISA::doubles

#endif
