#include "kernels/misc/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace lissom {
namespace {

constexpr int64_t largest_radix = 31;

/// exp(-2 pi i k / n), exact on the axes.
[[gnu::noinline]] Complex root_of_unity(int64_t k, int64_t n) {
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  Complex root{std::cos(angle), std::sin(angle)};
  for (int64_t quarter = 4 * k / n; quarter > 0; --quarter) root = times_i(root);
  return conjugate(root);
}

/// `count` butterflies with the same twiddles: `roots[j * turn]` for output j. Their inputs lie `gap` apart,
/// and their outputs `count` apart.
struct Butterflies {
  const Complex* x;
  Complex* y;
  int64_t count;
  int64_t gap;
  const Complex* roots;
  int64_t turn;

  void radix_2() const {
    const Complex twiddle = roots[turn];
    for (int64_t q = 0; q < count; ++q) {
      const Complex a = x[q], b = x[q + gap];
      y[q] = a + b;
      y[q + count] = (a - b) * twiddle;
    }
  }

  void radix_4() const {
    const Complex first = roots[turn], second = roots[2 * turn], third = roots[3 * turn];
    for (int64_t q = 0; q < count; ++q) {
      const Complex a = x[q], b = x[q + gap], c = x[q + 2 * gap], d = x[q + 3 * gap];
      const Complex rotated = times_i(b - d);
      y[q] = (a + c) + (b + d);
      y[q + count] = (a - c - rotated) * first;
      y[q + 2 * count] = ((a + c) - (b + d)) * second;
      y[q + 3 * count] = (a - c + rotated) * third;
    }
  }

  /// Outputs j and radix - j share their products.
  void odd_radix(int64_t radix) const {
    Complex sums[largest_radix / 2 + 1], differences[largest_radix / 2 + 1];
    for (int64_t q = 0; q < count; ++q) {
      Complex total = x[q];
      for (int64_t k = 1; k <= radix / 2; ++k) {
        sums[k] = x[q + k * gap] + x[q + (radix - k) * gap];
        differences[k] = x[q + k * gap] - x[q + (radix - k) * gap];
        total = total + sums[k];
      }
      y[q] = total;
      for (int64_t j = 1; j <= radix / 2; ++j) {
        Complex even = x[q], odd;
        for (int64_t k = 1, power = j; k <= radix / 2; ++k, power += power + j < radix ? j : j - radix) {
          even = even + sums[k] * roots[power * gap].real;
          odd = odd + differences[k] * roots[power * gap].imaginary;
        }
        y[q + j * count] = (even + times_i(odd)) * roots[j * turn];
        y[q + (radix - j) * count] = (even - times_i(odd)) * roots[(radix - j) * turn];
      }
    }
  }
};

/// Empty if a factor is too large.
std::vector<int64_t> radices_of(int64_t length) {
  std::vector<int64_t> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= largest_radix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  if (length > 1) radices.clear();
  return radices;
}

}  // namespace

[[gnu::cold]] Fourier::Fourier(int64_t length)
    : length_(length), size_(length), radices_(radices_of(length)) {
  const bool direct = length == 1 || !radices_.empty();
  if (!direct) {
    size_ = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
    radices_ = radices_of(size_);
  }
  roots_.resize(size_);
  for (int64_t k = 0; k < size_; ++k) roots_[k] = root_of_unity(k, size_);
  if (direct) return;

  chirp_.resize(length);
  std::vector<Complex> work(work_size());
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    chirp_[k] = root_of_unity(square, 2 * length);
    work[k] = work[(size_ - k) % size_] = conjugate(chirp_[k]) * (1 / static_cast<double>(size_));
  }
  const Complex* spectrum = run_passes(work.data(), work.data() + size_, [](int64_t) {});
  chirp_spectrum_.assign(spectrum, spectrum + size_);
}

Complex* Fourier::run_passes(Complex* data, Complex* spare, FunctionRef<void(int64_t)> progress) const {
  int64_t done = 1;  // the product of the radices so far
  for (const int64_t radix : radices_) {
    const int64_t gap = size_ / radix;
    for (int64_t start = 0; start < gap; start += done) {
      const Butterflies group{data + start, spare + radix * start, done, gap, roots_.data(), start};
      radix == 4 ? group.radix_4() : radix == 2 ? group.radix_2() : group.odd_radix(radix);
    }
    std::swap(data, spare);
    done *= radix;
    progress(size_);
  }
  return data;
}

Complex* Fourier::transform(Complex* work, FunctionRef<void(int64_t)> progress) const {
  if (chirp_.empty()) return run_passes(work, work + size_, progress);
  for (int64_t k = 0; k < length_; ++k) work[k] = work[k] * chirp_[k];
  std::fill(work + length_, work + size_, Complex());
  const Complex* spectrum = run_passes(work, work + size_, progress);
  for (int64_t k = 0; k < size_; ++k) work[k] = conjugate(spectrum[k] * chirp_spectrum_[k]);
  const Complex* convolution = run_passes(work, work + size_, progress);
  for (int64_t k = 0; k < length_; ++k) work[k] = conjugate(convolution[k]) * chirp_[k];
  return work;
}

}  // namespace lissom
