// A convolution of stride 1 along one axis, with any dilation, by Winograd's method.
//
// A long filter is cut into groups of four taps, the last of up to five. Tiles lie four outputs apart too,
// so one transformed tile serves every group. An infinity or NaN spreads to all of its tile.
#pragma once

#include "kernels/winograd.h"
#include "kernels/winograd_line_tile.h"

namespace lissom {

/// Whether it beats the direct product by enough to pay for its weights, on lines of `length` outputs.
bool winograd_line_pays(int64_t inputs, int64_t outputs, int64_t taps, int64_t length);

/// In floats.
int64_t winograd_line_packed_size(Isa isa, int64_t inputs, int64_t outputs, int64_t taps);
/// From [outputs][inputs][taps], at any alignment.
void pack_winograd_line(Isa isa, float* packed, const void* weights, int64_t inputs, int64_t outputs,
                        int64_t taps);

/// Convolves each row of the images. Cut into tasks as Winograd is.
class WinogradLine {
 public:
  WinogradLine(Isa isa, const WinogradShape& shape, int threads);

  int64_t task_count() const { return shape_.batch * shape_.height * blocks_; }
  int64_t scratch_bytes() const;

  void run(const ProductData& data, int64_t begin, int64_t end, std::byte* scratch) const;

 private:
  void run_block(const ProductData& line, int64_t first_span, int64_t spans, std::byte* scratch) const;
  void transform_inputs(const ProductData& line, int64_t first_span, int64_t spans, float* points) const;
  void transform_outputs(const ProductData& line, int64_t first_span, int64_t spans, const float* points,
                         int64_t column, int64_t columns) const;

  Isa isa_;
  const PanelKernels* panels_;
  const WinogradLineKernels* transforms_;
  WinogradShape shape_;
  std::vector<float> zeros_;
  int64_t groups_;
  // A span is `dilation` tiles that interleave to cover 4 * dilation consecutive pixels.
  int64_t spans_;
  int64_t blocks_;       // of spans, in one line
  int64_t block_tiles_;  // at most
  int64_t input_width_, input_stride_;
  int64_t sum_width_, sum_stride_;
};

}  // namespace lissom
