// How Winograd's output transforms end. For *.isa.cpp files.
#pragma once

#include "kernels/simd.h"
#include "kernels/winograd_tile.h"

namespace lissom::LISSOM_ISA {

/// Finishes and stores one vector of channels, of which `count` or more exist.
class WinogradStore {
 public:
  LISSOM_INLINE WinogradStore(const Epilogue& epilogue, int64_t channel, int64_t count)
      : channel_(channel),
        count_(count),
        shift_(epilogue.shift ? load_up_to(epilogue.shift + channel, count) : splat(0)),
        scale_(epilogue.scale ? load_up_to(epilogue.scale + channel, count) : splat(1)),
        bias_(epilogue.bias ? load_up_to(epilogue.bias + channel, count) : splat(0)),
        low_(splat(epilogue.activation.function == Unary::clamp ? epilogue.activation.alpha
                                                                : -__builtin_inff())),
        high_(splat(epilogue.activation.function == Unary::clamp ? epilogue.activation.beta
                                                                 : __builtin_inff())) {}

  LISSOM_INLINE void operator()(const WinogradTarget& target, int pixel, Floats sum) const {
    if (!target.out[pixel]) return;
    Floats value = (sum + shift_) * scale_ + bias_;
    if (target.residual[pixel]) value += load_up_to(target.residual[pixel] + channel_, count_);
    store_up_to(target.out[pixel] + channel_, min(high_, max(low_, value)), count_);
  }

 private:
  int64_t channel_, count_;
  Floats shift_, scale_, bias_, low_, high_;
};

}  // namespace lissom::LISSOM_ISA
