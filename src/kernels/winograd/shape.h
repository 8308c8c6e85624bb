// A convolution on channels-last images, as both forms of Winograd's method take it.
#pragma once

#include <cstdint>

namespace lissom {

/// In floats. The channels of a pixel are consecutive.
struct ImageStrides {
  int64_t image = 0, row = 0, pixel = 0;

  int64_t at(int64_t n, int64_t y, int64_t x) const { return n * image + y * row + x * pixel; }
};

struct WinogradShape {
  int64_t batch;
  int64_t inputs, outputs;
  int64_t input_height, input_width;
  int64_t height, width;
  int64_t pad_top, pad_left;
  ImageStrides input_strides, out_strides, residual_strides;
  int64_t taps = 9;
  // For WinogradLine, which takes one of them.
  int64_t dilation = 1;
  int64_t stride = 1;

  int64_t tiles_across() const;
  int64_t tiles_down() const;
  int64_t tiles() const { return batch * tiles_down() * tiles_across(); }
  /// Those of the direct convolution.
  double flops() const;
  /// A rough time on one thread.
  double nanoseconds() const;
};

}  // namespace lissom
