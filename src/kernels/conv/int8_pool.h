// Pooling over channels-last images of 8-bit values.
#pragma once

#include <vector>

#include "kernels/conv/depthwise.h"
#include "kernels/conv/int8_pool_window.h"

namespace lissom {

/// The most pixels in a window whose sum fits in 32 bits.
inline constexpr int64_t largest_int8_window = INT32_MAX / 255;

/// A maximum gives quantised values, and an average gives real values in f32. Each task is a line of pixels.
class Int8Pool {
 public:
  /// The result must not be empty.
  Int8Pool(Isa isa, const DepthwiseShape& shape, const QuantParams& quant);

  int64_t task_count() const { return grid_[0] * grid_[1] * grid_[2]; }
  void run(void* out, const uint8_t* input, int64_t task) const;

 private:
  /// What one output position reads along an axis.
  struct Extent {
    int64_t offset, count, divisor;
  };

  const Int8PoolKernels* kernels_;
  bool averages_;
  int64_t batch_stride_;
  GridVector grid_;
  Int8PoolWindow window_;
  std::vector<Extent> extents_[3];
};

}  // namespace lissom
