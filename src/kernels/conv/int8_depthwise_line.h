// The inner loops of 8-bit depthwise convolution, which make a line of channels-last pixels.
//
// Four taps of a channel must share a lane, as four terms do in the GEMM. So the inputs under four taps
// are first interleaved into quads, once for all pixels that read them.
#pragma once

#include "kernels/gemm/int8/microkernel.h"

namespace lissom {

/// The kernel computes a whole multiple of this many pixels.
inline constexpr int int8_depthwise_block = 4;

/// Makes sums [pixels][panel_width], from those in `start`. Row `i` of the panel's quads meets the input
/// quads at `quads + pixel * pixel_step + offsets[i]`.
struct Int8DepthwiseLine {
  int64_t pixels;
  int64_t columns;
  const uint32_t* quads;
  int64_t pixel_step;
  const int64_t* offsets;
  int64_t offset_count;
  const std::byte* weights;  // a panel, after its header
  const uint32_t* start;
  /// Null if the weights' zero points are all 0 as packed. Otherwise these, and a panel that is 1 at each
  /// tap.
  const uint32_t* zero_points;
  const std::byte* ones;
  uint32_t* sums;
};

struct Int8DepthwiseKernels {
  /// May write `widest_panel` quads too many. If `flips`, bytes change between signed and unsigned.
  void (*interleave)(uint32_t* quads, const uint8_t* const (&sources)[4], int64_t count, bool flips);
  /// Makes pixels of three channels from their planes: how most networks begin.
  void (*interleave_colours)(uint8_t* pixels, const uint8_t* planes, int64_t plane_stride, int64_t count);
  void (*multiply)(const Int8DepthwiseLine&);

  /// The same by the instruction for dot products of bytes, for a CPU that has this feature.
  void (*multiply_by_dots)(const Int8DepthwiseLine&);
  CpuFeatures dot_feature;
  bool dots_take_signed_rows;
};

}  // namespace lissom
