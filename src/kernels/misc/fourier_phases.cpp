#include "kernels/misc/fourier_phases.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace lissom {
namespace {

constexpr double least_half = 0x1p-24;
constexpr double float_rounding = 0x1p-24;

bool is_power_of_two(int64_t length) { return std::has_single_bit(static_cast<uint64_t>(length)); }

/// An imaginary part as large as a float32 transform leaves, and so as likely to survive a cast to float16.
double off_the_cut(double negative_real) { return std::min(-negative_real * 8 * float_rounding, least_half); }

double magnitude(Complex z) { return std::sqrt(z.real * z.real + z.imaginary * z.imaginary); }

Complex rounded_root(float angle) {
  return {static_cast<float>(std::cos(double{angle})), static_cast<float>(std::sin(double{angle}))};
}

/// Decimation in time, with a rounded root for every output: the second half is not the first one negated.
[[gnu::cold]] void rounded_transform(const Complex* roots, const Complex* x, int64_t stride, int64_t count,
                                     Complex* y) {
  if (count == 1) {
    *y = *x;
    return;
  }
  const int64_t half = count / 2;
  rounded_transform(roots, x, 2 * stride, half, y);
  rounded_transform(roots, x + stride, 2 * stride, half, y + half);
  for (int64_t k = 0; k < half; ++k) {
    const Complex even = y[k], odd = y[k + half];
    y[k] = even + roots[k * stride] * odd;
    y[k + half] = even + roots[(k + half) * stride] * odd;
  }
}

/// Bluestein's method, unless the length is a power of two, on an impulse at each sample.
[[gnu::cold]] std::vector<Complex> rounded_responses(int64_t length) {
  constexpr float pi = std::numbers::pi_v<float>;
  constexpr int64_t room = 2 * FourierPhases::longest;
  const bool direct = is_power_of_two(length);
  const int64_t size =
      direct ? length : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length)));
  Complex roots[room], chirp[room], filter[room], signal[room], spectrum[room];
  for (int64_t k = 0; k < size; ++k)
    roots[k] = rounded_root(static_cast<float>(k) * (-2 * pi / static_cast<float>(size)));
  for (int64_t k = 0; k < length; ++k) {
    const auto position = static_cast<float>(k);
    chirp[k] = direct ? Complex{1, 0} : rounded_root(-pi * position * position / static_cast<float>(length));
    signal[k] = signal[(size - k) % size] = conjugate(chirp[k]) * (1 / static_cast<double>(size));
  }
  rounded_transform(roots, signal, 1, size, filter);

  std::vector<Complex> responses(length * length);
  for (int64_t sample = 0; sample < length; ++sample) {
    std::fill_n(signal, size, Complex());
    signal[sample] = chirp[sample];
    rounded_transform(roots, signal, 1, size, spectrum);
    if (!direct) {
      for (int64_t k = 0; k < size; ++k) signal[k] = spectrum[k] * filter[k];
      rounded_transform(roots, signal, 1, size, spectrum);  // the inverse, in reverse order
    }
    for (int64_t bin = 0; bin < length; ++bin)
      responses[bin * length + sample] = spectrum[direct ? bin : (size - bin) % size] * chirp[bin];
  }
  return responses;
}

}  // namespace

FourierPhases::FourierPhases(int64_t length, bool real_and_forward) : length_(length) {
  if (real_and_forward && length <= longest) responses_ = rounded_responses(length);
}

Complex FourierPhases::rounded_bin(const double* samples, int64_t bin) const {
  Complex sum;
  for (int64_t k = 0; k < length_; ++k) sum = sum + responses_[bin * length_ + k] * samples[k];
  return sum;
}

void FourierPhases::settle(const double* samples, Complex* bins, int64_t count) const {
  // Pi is a little too large in float32, which turns the first bin of Bluestein's method clockwise. Exporters
  // spell atan2 so that only this gives the phase pi, which their frameworks give for an exact 0.
  if (!is_power_of_two(length_) && bins[0].real < 0 && bins[0].imaginary == 0)
    bins[0].imaginary = off_the_cut(bins[0].real);
  if (responses_.empty()) return;

  double noise = 0;
  for (int64_t k = 0; k < length_; ++k) noise += std::abs(samples[k]) * float_rounding;
  for (int64_t k = 1; k < count && std::isfinite(noise); ++k) {
    if (std::abs(bins[k].real) + std::abs(bins[k].imaginary) < noise) {
      const Complex rounded = rounded_bin(samples, k);
      const double size = magnitude(rounded);
      if (size > 0) bins[k] = rounded * (std::max(magnitude(bins[k]), std::min(size, least_half)) / size);
    } else if (2 * k == length_ && bins[k].real < 0 && rounded_bin(samples, k).imaginary > 0) {
      bins[k].imaginary = off_the_cut(bins[k].real);
    }
  }
}

}  // namespace lissom
