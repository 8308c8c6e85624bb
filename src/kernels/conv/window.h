// A window that slides over an image, and the taps that it reads.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/gemm/row_grid.h"

namespace lissom {

/// Output position o reads the input at `o * stride - pad_begin + k * dilation`, for each k below `kernel`.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;   // negative in a phase of a transposed convolution
  int64_t pad_begin = 0;  // negative padding crops the input
  int64_t pad_end = 0;

  struct Range {
    int64_t begin, end;
  };
  /// The values of k at which an output position reads from `low` up to `high`, for a positive dilation.
  Range taps_within(int64_t position, int64_t low, int64_t high) const;
  /// How many values an average at an output position divides by.
  int64_t divisor(int64_t position, bool counts_padding) const;
};

/// The spatial axes of a grid. An image with fewer has leading axes of size 1.
using GridWindow = std::array<WindowAxis, 3>;

/// The taps in row-major order of the kernel, for an input whose pixels lie `strides` apart.
std::vector<Tap> window_taps(const GridWindow& window, const GridVector& strides);

/// How far the window moves in that input from one output position to the next.
GridVector window_steps(const GridWindow& window, const GridVector& strides);

}  // namespace lissom
