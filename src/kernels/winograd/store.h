// How Winograd's output transforms end. For *.isa.cpp files.
#pragma once

#include "kernels/simd/simd.h"
#include "kernels/winograd/tile.h"

namespace lissom::LISSOM_ISA {

/// Applies the epilogue and stores one vector of channels, of which `count` or more exist.
class WinogradStore {
 public:
  LISSOM_INLINE WinogradStore(const Epilogue& epilogue, int64_t channel, int64_t count)
      : channel_(channel),
        count_(count),
        shift_(epilogue.shift),
        scale_(epilogue.scale),
        bias_(epilogue.bias ? read(epilogue.bias) : splat(0)),
        low_(splat(epilogue.activation.function == Unary::clamp ? epilogue.activation.alpha
                                                                : -__builtin_inff())),
        high_(splat(epilogue.activation.function == Unary::clamp ? epilogue.activation.beta
                                                                 : __builtin_inff())) {}

  /// For a row of the tile, which starts at the pixel `first`.
  template <int width>
  LISSOM_INLINE void operator()(const WinogradTarget& target, int first, Floats (&sums)[width]) const {
    if (scale_) {
      const Floats shift = shift_ ? read(shift_) : splat(0), scale = read(scale_);
      LISSOM_UNROLL
      for (Floats& sum : sums) sum = (sum + shift) * scale;
    }
    LISSOM_UNROLL
    for (Floats& sum : sums) sum += bias_;
    float* const* out = target.out + first;
    const float* const* residual = target.residual + first;
    if (count_ >= lanes && out[width - 1]) {
      if (target.has_residual) {
        LISSOM_UNROLL
        for (int x = 0; x < width; ++x) sums[x] += load(residual[x] + channel_);
      }
      LISSOM_UNROLL
      for (int x = 0; x < width; ++x) store(out[x] + channel_, clamped(sums[x]));
      return;
    }
    LISSOM_UNROLL
    for (int x = 0; x < width; ++x) {
      if (!out[x]) break;
      store_up_to(out[x] + channel_, clamped(target.has_residual ? sums[x] + read(residual[x]) : sums[x]),
                  count_);
    }
  }

 private:
  LISSOM_INLINE Floats read(const float* channels) const { return load_up_to(channels + channel_, count_); }
  LISSOM_INLINE Floats clamped(Floats x) const { return min(high_, max(low_, x)); }

  int64_t channel_, count_;
  const float *shift_, *scale_;
  Floats bias_, low_, high_;
};

}  // namespace lissom::LISSOM_ISA
