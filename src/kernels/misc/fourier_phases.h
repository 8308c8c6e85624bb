// The phases that a float32 Fourier transform leaves to its rounding.
//
// A negative real bin lies on the cut between pi and -pi, and an empty bin has no phase at all. Vocoders read
// these phases all the same. In ONNX Runtime they follow from the errors of its tables, which are the same in
// every run. So such bins of an exact spectrum are turned to those phases. A bin is empty if the rounding of
// its samples could explain it, and no magnitude changes by more than the least float16.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/misc/fourier.h"

namespace lissom {

class FourierPhases {
 public:
  /// Beyond the first bin, only forward transforms of real signals up to this length are followed.
  static constexpr int64_t longest = 32;

  FourierPhases(int64_t length, bool real_and_forward);

  /// How many of the signal's samples `settle` reads.
  int64_t sample_count() const { return responses_.empty() ? 0 : length_; }
  /// Takes the first `count` bins of the exact spectrum.
  void settle(const double* samples, Complex* bins, int64_t count) const;

 private:
  Complex rounded_bin(const double* samples, int64_t bin) const;

  int64_t length_;
  std::vector<Complex> responses_;  // of each bin to each sample, with float32 tables
};

}  // namespace lissom
