#include "kernels/conv/int8_pool.h"

#include <algorithm>

#include "kernels/simd/dispatch.h"

namespace lissom {

Int8Pool::Int8Pool(Isa isa, const DepthwiseShape& shape, const QuantParams& quant)
    : kernels_(&kernels<Int8PoolKernels>(isa)),
      averages_(shape.kind == DepthwiseKind::average),
      batch_stride_(shape.input_strides[0]),
      grid_{shape.batch, shape.window[0].output, shape.window[1].output, shape.window[2].output},
      window_{.channels = shape.channels, .quant = quant} {
  for (size_t i = 0; i < 3; ++i) {
    const WindowAxis& axis = shape.window[i];
    const int64_t stride = shape.input_strides[i + 1];
    window_.steps[i] = std::min(axis.dilation, axis.input) * stride;
    for (int64_t position = 0; position < axis.output; ++position) {
      const WindowAxis::Range taps = axis.taps_within(position, 0, axis.input);
      const int64_t count = std::max<int64_t>(taps.end - taps.begin, 0);
      const int64_t first =
          count > 0 ? position * axis.stride - axis.pad_begin + taps.begin * axis.dilation : 0;
      extents_[i].push_back({first * stride, count, axis.divisor(position, shape.counts_padding)});
    }
  }
}

void Int8Pool::run(void* out, const uint8_t* input, int64_t task) const {
  const GridVector position = GridRange(grid_, task * grid_[3], 0).start();
  const Extent &z = extents_[0][position[1]], &y = extents_[1][position[2]];
  Int8PoolWindow window = window_;
  window.counts[0] = z.count;
  window.counts[1] = y.count;
  int64_t at = task * grid_[3] * window.channels;
  for (const Extent& x : extents_[2]) {
    window.corner = input + (position[0] * batch_stride_ + z.offset + y.offset + x.offset);
    window.counts[2] = x.count;
    if (averages_) {
      kernels_->average(static_cast<float*>(out) + at, window,
                        static_cast<float>(z.divisor * y.divisor * x.divisor));
    } else {
      kernels_->maximum(static_cast<uint8_t*>(out) + at, window);
    }
    at += window.channels;
  }
}

}  // namespace lissom
