// The discrete Fourier transform of any length, in n log n.
#pragma once

#include <cstdint>
#include <vector>

#include "base/function.h"

namespace lissom {

struct Complex {
  double real = 0;
  double imaginary = 0;
};

inline Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
inline Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
inline Complex operator*(Complex a, double b) { return {a.real * b, a.imaginary * b}; }
inline Complex operator*(Complex a, Complex b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}
inline Complex times_i(Complex a) { return {-a.imaginary, a.real}; }
inline Complex conjugate(Complex a) { return {a.real, -a.imaginary}; }

/// Stockham's self-sorting passes for a length of small factors, and for any other Bluestein's convolution
/// on top of them.
class Fourier {
 public:
  explicit Fourier(int64_t length);

  /// The elements that `transform` needs.
  int64_t work_size() const { return 2 * size_; }
  /// Takes the signal at the start of `work`, and returns where in it the spectrum lies. `progress` hears
  /// of the work of each pass, and may throw.
  Complex* transform(Complex* work, FunctionRef<void(int64_t)> progress = [](int64_t) {}) const;

 private:
  Complex* run_passes(Complex* data, Complex* spare, FunctionRef<void(int64_t)> progress) const;

  int64_t length_;
  int64_t size_;  // of the passes
  std::vector<int64_t> radices_;
  std::vector<Complex> roots_;  // exp(-2 pi i k / size)
  std::vector<Complex> chirp_;  // exp(-pi i k^2 / length), for Bluestein
  std::vector<Complex> chirp_spectrum_;
};

}  // namespace lissom
