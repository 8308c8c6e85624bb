// Exact depthwise convolution over channels-last 8-bit images of one or two axes.
#pragma once

#include <vector>

#include "kernels/conv/int8_depthwise_line.h"
#include "kernels/conv/window.h"
#include "kernels/gemm/int8/gemm.h"

namespace lissom {

/// A filter for each channel: [channels][height][width].
struct ByteFilters {
  const uint8_t* data;
  bool is_signed;
  int64_t channels, height, width;
};

int64_t packed_depthwise_bytes(Isa isa, const ByteFilters& filters);
/// Into memory aligned to 64 bytes.
void pack_depthwise(Isa isa, std::byte* packed, const ByteFilters& filters);

/// The pixels of a line of the input lie end to end, and the result is dense. Padding counts as the zero
/// point.
struct Int8DepthwiseShape {
  int64_t batch;
  int64_t channels;
  GridWindow window;  // whose first axis has a kernel of 1
  GridVector input_strides;
  int64_t residual_stride = 0;

  int64_t results() const {
    return batch * channels * window[0].output * window[1].output * window[2].output;
  }
  double operations() const;
  /// A rough time on one thread.
  double nanoseconds() const;
};

/// A depthwise convolution cut into independent tasks, each a part of a line of pixels. Its input has one
/// zero point and scale.
class Int8Depthwise {
 public:
  /// The result must not be empty.
  Int8Depthwise(const CpuTarget& target, const Int8DepthwiseShape& shape);

  int64_t task_count() const { return grid_[0] * grid_[1] * grid_[2] * grid_[3]; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const;
  /// Runs the tasks from `begin` up to `end`.
  void run(const GemmData& data, int64_t begin, int64_t end, std::byte* scratch) const;

 private:
  /// How many positions of a line of quads these pixels read.
  int64_t span(int64_t pixels) const { return (pixels - 1) * shape_.window[2].stride + reach_; }
  void interleave(uint32_t* quads, const GemmData& data, const GridVector& position, int64_t count,
                  const uint8_t* padding) const;

  Isa isa_;
  const Int8GemmKernels* panels_;
  const Int8DepthwiseKernels* kernels_;
  bool uses_dots_, takes_signed_rows_;
  Int8DepthwiseShape shape_;
  std::vector<Tap> taps_;  // each four make a line of quads
  std::vector<int64_t> offsets_;
  GridVector steps_;
  GridVector grid_;  // whose last axis counts the parts of a line
  int64_t reach_;
  int64_t part_pixels_;
  int64_t line_quads_;  // from one line of quads to the next
};

}  // namespace lissom
