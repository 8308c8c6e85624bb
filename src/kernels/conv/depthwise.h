// Depthwise convolution and pooling over channels-last f32 images.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/conv/depthwise_line.h"
#include "kernels/conv/window.h"

namespace lissom {

/// The channels of a pixel are consecutive, and the result is dense.
struct DepthwiseShape {
  DepthwiseKind kind;
  int64_t batch;
  int64_t channels;
  GridWindow window;
  GridVector input_strides;
  GridVector residual_strides = {};
  bool counts_padding = false;  // in an average

  /// Values read, over all channels and output positions.
  double terms() const;
  /// A rough time on one thread.
  double nanoseconds() const;
};

struct DepthwiseData {
  const float* input;
  float* out;
  // Of a weighted sum.
  const float* weights = nullptr;  // [taps][channels]
  const float* residual = nullptr;
  Epilogue epilogue;
};

/// A depthwise convolution or a pool, cut into independent tasks, each a part of a line of pixels.
class Depthwise {
 public:
  /// The result must not be empty.
  Depthwise(Isa isa, const DepthwiseShape& shape);

  int64_t task_count() const { return grid_[0] * grid_[1] * grid_[2] * parts_; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const;

  /// Runs the tasks from `begin` up to `end`.
  void run(const DepthwiseData& data, int64_t begin, int64_t end, std::byte* scratch) const;

 private:
  void run_part(const DepthwiseData& data, int64_t task, Address* table) const;
  int64_t table_width(int64_t pixels) const;

  Isa isa_;
  DepthwiseShape shape_;
  DepthwiseKernel kernel_ = nullptr;
  int64_t span_ = 1;
  int64_t stride_ = 1;
  int64_t parts_;    // of a line
  GridVector grid_;  // whose last axis counts the columns of the kernel's table
  GridVector steps_;
  Address lookahead_ = 0;
  std::vector<Tap> taps_;
  std::vector<float> padding_;
  std::vector<float> divisors_;
};

}  // namespace lissom
