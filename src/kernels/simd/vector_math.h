// Elementary functions on vectors. Only `.isa.cpp` files include this.
//
// The coefficients are minimax fits. Errors are in units of the last place (ulp), and tested. Each lane is
// computed on its own, and NaN gives NaN.
#pragma once

#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {

inline constexpr float infinity = __builtin_inff();

/// constant + x * (rest[0] + x * (rest[1] + ...)).
template <class... Rest>
LISSOM_INLINE Floats polynomial([[maybe_unused]] Floats x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(constant);
  } else {
    return fma(polynomial(x, rest...), x, splat(constant));
  }
}

/// The upper bound wins if the bounds cross.
LISSOM_INLINE Floats clamp(Floats x, float low, float high) { return min(splat(high), max(splat(low), x)); }

// Unlike min and max, these keep a NaN from either side.
LISSOM_INLINE Floats minimum(Floats a, Floats b) {
  return LISSOM_NEON ? min(a, b) : select(a != a, a, min(a, b));
}
LISSOM_INLINE Floats maximum(Floats a, Floats b) {
  return LISSOM_NEON ? max(a, b) : select(a != a, a, max(a, b));
}

namespace exponential {

/// Adding this rounds a small float to an integer n, and leaves n + 127 in the sum's low bits.
inline constexpr float rounder = 0x1.8p23f + 127;

/// 2^n from n + rounder, for n from -126 to 127, and infinity for 128.
LISSOM_INLINE Floats power_of_two(Floats rounded) {
  return reinterpret_cast<Floats>(reinterpret_cast<Bits>(rounded) << 23);
}

/// n + rounder, for the n that is nearest to x / ln 2.
LISSOM_INLINE Floats rounded_exponent(Floats x) { return fma(x, splat(1.44269504f), splat(rounder)); }

/// x - n ln 2. The first part of ln 2 is short enough for an exact product.
LISSOM_INLINE Floats remainder(Floats x, Floats n) {
  return fma(n, splat(2.12194440e-4f), fma(n, splat(-0.693359375f), x));
}

/// e^x for |x| <= ln 2 / 2.
LISSOM_INLINE Floats near_zero(Floats x) {
  return polynomial(x, 1.0f, 0.9999997f, 0.4999915f, 0.16667637f, 0.041897964f, 0.008290308f);
}

/// fraction * 2^n from n + rounder, but 0 where x < lowest.
LISSOM_INLINE Floats scaled(Floats fraction, Floats rounded, Floats x, float lowest) {
#if LISSOM_AVX512
  return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, splat(lowest), _CMP_NLT_UQ), fraction,
                                rounded - rounder);
#else
  return from_bits(bits_of(fraction * power_of_two(rounded)) & ~(x < lowest));
#endif
}

}  // namespace exponential

/// Within 3 ulp, down to the subnormals.
LISSOM_INLINE Floats exp(Floats x) {
  using namespace exponential;
  x = clamp(x, -105, 89);
  const Floats n = rounded_exponent(x) - rounder;
#if LISSOM_AVX512
  return _mm512_scalef_ps(near_zero(remainder(x, n)), n);
#else
  const Floats half = fma(n, splat(0.5f), splat(rounder));  // 2^n itself may be out of range
  return near_zero(remainder(x, n)) * power_of_two(half) * power_of_two(n - (half - rounder) + rounder);
#endif
}

/// A quicker exp for x <= 0, within 7 ulp. It gives 0 below e^lowest, so that no slow subnormal comes out.
LISSOM_INLINE Floats exp_nonpositive(Floats x, float lowest = -87) {
  using namespace exponential;
  const Floats rounded = rounded_exponent(x);
  const Floats n = rounded - rounder;
  return scaled(near_zero(has_fma ? fma(n, splat(-0.693147181f), x) : remainder(x, n)), rounded, x, lowest);
}

/// Within 2 ulp.
LISSOM_INLINE Floats log(Floats x) {
  // x = 2^n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  constexpr uint32_t sqrt_half = 0x3f3504f3;
  const Ints subnormal = x < 0x1p-126f;
  const Bits shifted = reinterpret_cast<Bits>(select(subnormal, x * 0x1p23f, x)) - sqrt_half;
  const Floats n = to_floats((reinterpret_cast<Ints>(shifted) >> 23) - (subnormal & 23));
  const Floats f = reinterpret_cast<Floats>((shifted & 0x7fffff) + sqrt_half) - 1.0f;
  const Floats series = polynomial(f, -0.4999999f, 0.3333395f, -0.25001755f, 0.19962072f, -0.16570508f,
                                   0.14917976f, -0.14307515f, 0.08734828f);
  const Floats finite = fma(n, splat(0.693147181f), fma(f * f, series, f));
  const Floats below = select(x == 0.0f, splat(-infinity), splat(__builtin_nanf("")));
  return select(x > 0.0f, select(x < infinity, finite, x), below);
}

/// The sine, or if `quarter_ahead` the cosine, by the C library in the chosen lanes.
[[gnu::noinline]] inline Floats library_sine(Floats others, Ints chosen, Floats x, bool quarter_ahead) {
  for (int i = 0; i < lanes; ++i) {
    if (chosen[i]) others[i] = quarter_ahead ? __builtin_cosf(x[i]) : __builtin_sinf(x[i]);
  }
  return others;
}

/// The sine, or if `quarter_ahead` the cosine, within 4 ulp.
LISSOM_INLINE Floats sine(Floats x, bool quarter_ahead) {
  // x = n pi + r, where n is an integer for the sine, and half less for the cosine.
  constexpr float rounder = 0x1.8p23f;
  const float shift = quarter_ahead ? 0.5f : 0;
  const Floats rounded = fma(x, splat(0.318309886f), splat(shift)) + rounder;
  const Floats n = rounded - rounder - shift;
  const Floats r =
      fma(n, splat(0x1.ee59dap-49f), fma(n, splat(0x1.777a5cp-24f), fma(n, splat(-0x1.921fb6p1f), x)));
  const Floats square = r * r;
  const Floats series = polynomial(square, 1.0f, -0.16666654f, 0.0083329f, -1.9797686e-4f, 2.5801742e-6f);
  const Floats result =
      reinterpret_cast<Floats>(reinterpret_cast<Bits>(r * series) ^ (reinterpret_cast<Bits>(rounded) << 31));
  // The reduction is exact enough only with fused products, and only so far.
  const Ints far = abs(x) > (has_fma ? 0x1p19f : -1);
  return any(far) ? library_sine(result, far, x, quarter_ahead) : result;
}

/// 1 + e^x within 7 ulp, but infinite from 88.4 on. It is the denominator of the sigmoid at -x.
LISSOM_INLINE Floats one_plus_exp(Floats x) {
  using namespace exponential;
  x = clamp(x, -87, 89);
  const Floats rounded = rounded_exponent(x);
  const Floats n = rounded - rounder;
  const Floats fraction = near_zero(has_fma ? fma(n, splat(-0.693147181f), x) : remainder(x, n));
  return fma(fraction, power_of_two(rounded), splat(1));
}

/// log(1 + e^x) within 7 ulp, but 0 below -87.
LISSOM_INLINE Floats softplus(Floats x) {
  const Floats small = exp_nonpositive(-abs(x));
  const Floats series = polynomial(small, 1.0f, -0.49999648f, 0.33321324f, -0.24857163f, 0.19153652f,
                                   -0.13753796f, 0.07920445f, -0.03006574f, 0.005364811f);
  return fma(small, series, max(Floats{}, x));
}

/// Within 7 ulp, and exactly 1 for large x.
LISSOM_INLINE Floats tanh(Floats x) {
  const Floats square = min(splat(100), x * x);
  const Floats above = polynomial(square, 1.0f, 0.13382688f, 0.003497458f, 2.0635827e-5f, 1.3384297e-8f);
  const Floats below = polynomial(square, 1.0f, 0.46716008f, 0.025884362f, 3.2885178e-4f, 7.790252e-7f);
  return clamp(x * above / below, -1, 1);
}

/// Within 7 ulp, and exactly 1 for large x.
LISSOM_INLINE Floats erf(Floats x) {
  const Floats square = min(splat(16), x * x);
  const Floats above =
      polynomial(square, 1.1283791f, 0.19040644f, 0.052748725f, 0.003765617f, 2.8488296e-4f, 2.0500909e-6f);
  const Floats below =
      polynomial(square, 1.0f, 0.502076f, 0.11410911f, 0.014969217f, 0.001162536f, 3.8091766e-5f);
  return clamp(x * above / below, -1, 1);
}

/// x * P(N < x) for a standard normal N, within 4e-7 * |x|, and within 0.05% down to -5. It needs no
/// division, because the logarithm of the tail P(N < -|x|) is nearly a parabola.
LISSOM_INLINE Floats gelu(Floats x) {
  using namespace exponential;
  const Floats distance = min(splat(13), abs(x));
  const Floats log2_tail = polynomial(distance, -1.0f, -1.1511257f, -0.45900834f, -0.05311382f, 0.0079147145f,
                                      -7.3010917e-4f, 3.0143188e-5f);
  const Floats rounded = log2_tail + rounder;
  const Floats rest = log2_tail - (rounded - rounder);
  const Floats power =
      polynomial(rest, 1.0f, 0.693147f, 0.24022242f, 0.055507336f, 0.009671513f, 0.0013264726f);
  const Floats factor = min(x, -distance);  // which makes NaN of minus infinity, as the formula does
  return fma(factor, scaled(power, rounded, log2_tail, -100), max(Floats{}, x));
}

/// x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))).
LISSOM_INLINE Floats gelu_tanh(Floats x) {
  return x / one_plus_exp(-x * polynomial(x * x, 1.59576912f, 1.59576912f * 0.044715f));
}

LISSOM_INLINE Floats hard_sigmoid(Floats x, float alpha, float beta) {
  return clamp(fma(x, splat(alpha), splat(beta)), 0, 1);
}

}  // namespace lissom::LISSOM_ISA
