// A convolution along one axis, with a dilation or a stride, by Winograd's method.
//
// A long filter is cut into groups of four taps, the last of up to five. Tiles lie four outputs apart too,
// so one transformed tile serves every group. A filter of up to three taps has tiles of six outputs.
// With a stride, each phase of the input meets a filter of its own, and their sums add up.
// Tiles with an outlier, an infinity or a NaN are left to WinogradFallback.
#pragma once

#include "kernels/winograd/line_tile.h"
#include "kernels/winograd/winograd.h"

namespace lissom {

/// How a filter is cut up.
struct LineFilter {
  LineFilter(int64_t input_count, int64_t output_count, int64_t tap_count, int64_t phase_count);

  /// Whether it beats the direct GEMM by enough to pay for its weights, on lines of `length` outputs.
  bool pays(int64_t length) const;
  /// The terms of each sum at one point.
  int64_t depth() const { return groups * phases * inputs; }

  /// The taps of one group in one phase, which lie `phases` apart.
  struct Part {
    int64_t first_tap, taps;
  };
  /// For an index below groups * phases.
  Part part(int64_t index) const;

  int64_t inputs, outputs, taps;
  int64_t phases;  // the stride
  int64_t step;    // the outputs of a tile
  int64_t groups;
  int64_t points;  // that are not zero
};

/// In floats.
int64_t winograd_line_packed_size(Isa isa, const LineFilter& filter);
/// From [outputs][inputs][taps], at any alignment.
std::vector<LostTap> pack_winograd_line(Isa isa, float* packed, const void* weights, const LineFilter& line);

/// Convolves each row of the images. Cut into tasks as Winograd is.
class WinogradLine {
 public:
  WinogradLine(Isa isa, const WinogradShape& shape, const LostTap* lost_taps, int threads);

  int64_t task_count() const { return shape_.batch * shape_.height * blocks_; }
  int64_t scratch_bytes() const;

  void run(const WinogradData& data, int64_t begin, int64_t end, std::byte* scratch) const;

 private:
  int64_t working_bytes() const;
  void run_block(const WinogradData& line, int64_t first_span, int64_t spans, std::byte* scratch) const;
  void transform_inputs(const WinogradData& line, int64_t first_span, int64_t spans, float* points,
                        TileLevels* levels) const;
  /// Lists the tiles that need the fallback, and returns their number.
  size_t find_uneven(const WinogradData& line, int64_t first_span, int64_t spans, const TileLevels* levels,
                     OutputTile* uneven) const;
  void transform_outputs(const WinogradData& line, int64_t first_span, int64_t spans, const float* points,
                         int64_t column, int64_t columns) const;

  Isa isa_;
  const F32GemmKernels* panels_;
  const WinogradLineKernels* transforms_;
  WinogradShape shape_;
  WinogradFallback fallback_;
  LineFilter filter_;
  // A span is `dilation` tiles that interleave to cover step * dilation consecutive pixels.
  int64_t spans_;
  int64_t blocks_;       // of spans, in one line
  int64_t block_tiles_;  // at most
  int64_t input_width_, input_stride_;
  int64_t sum_width_, sum_stride_;
};

}  // namespace lissom
