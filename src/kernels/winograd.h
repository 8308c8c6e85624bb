// A 3 x 3 convolution of stride 1 on channels-last images, by Winograd's method.
//
// It takes a quarter of the multiplications, for four times the weights and a few times the rounding error.
// An infinity or NaN spreads to all of its 4 x 4 tile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/product.h"
#include "kernels/winograd_tile.h"

namespace lissom {

/// Whether it beats the direct product by enough to pay for its weights, on `pixels` output pixels.
bool winograd_pays(int64_t inputs, int64_t outputs, int64_t pixels);

/// In floats.
int64_t winograd_packed_size(Isa isa, int64_t inputs, int64_t outputs);
/// From [outputs][inputs][3][3], at any alignment.
void pack_winograd(Isa isa, float* packed, const void* weights, int64_t inputs, int64_t outputs);

/// Room for `floats` at each point: an odd number of cache lines, so that points do not compete for sets.
int64_t winograd_point_stride(int64_t floats);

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

/// Cut into independent tasks. Neither the cuts nor the thread count change its result.
class Winograd {
 public:
  Winograd(Isa isa, const WinogradShape& shape, int threads);

  int64_t task_count() const { return blocks_ * panel_groups_; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const;

  void run(const ProductData& data, int64_t begin, int64_t end, std::byte* scratch) const;

 private:
  /// A tile's first output pixel.
  struct Corner {
    int64_t n, y, x;
  };

  Corner corner_of(int64_t tile) const;
  void advance(Corner& corner) const;
  void run_block(const ProductData& data, int64_t block, int64_t panel_group, std::byte* scratch) const;
  void transform_inputs(const ProductData& data, Corner corner, int64_t tiles, float* points) const;
  void transform_outputs(const ProductData& data, Corner corner, int64_t tiles, const float* points,
                         int64_t column, int64_t columns) const;

  Isa isa_;
  const PanelKernels* panels_;
  const WinogradKernels* transforms_;
  WinogradShape shape_;
  std::vector<float> zeros_;
  int64_t blocks_;
  int64_t block_tiles_;  // at most
  int64_t panel_groups_ = 1;
  // The floats between the tiles and between the points of the transformed inputs, and of the sums.
  int64_t input_width_, input_stride_;
  int64_t sum_width_, sum_stride_;
};

}  // namespace lissom
