// A 3 x 3 convolution of stride 1 on channels-last images, by Winograd's method.
//
// It takes a quarter of the multiplications, for four times the weights and a few times the rounding error.
// Tiles with an outlier, an infinity or a NaN are left to WinogradFallback.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/gemm/float/gemm.h"
#include "kernels/winograd/fallback.h"
#include "kernels/winograd/tile.h"

namespace lissom {

/// Whether it beats the direct GEMM by enough to pay for its weights, on `pixels` output pixels.
bool winograd_pays(int64_t inputs, int64_t outputs, int64_t pixels);

/// In floats.
int64_t winograd_packed_size(Isa isa, int64_t inputs, int64_t outputs);
/// From [outputs][inputs][3][3], at any alignment.
std::vector<LostTap> pack_winograd(Isa isa, float* packed, const void* weights, int64_t inputs,
                                   int64_t outputs);

/// Room for `floats` at each point: an odd number of cache lines, so that points do not compete for sets.
int64_t winograd_point_stride(int64_t floats);

/// Cut into independent tasks. Neither the cuts nor the thread count change its result.
class Winograd {
 public:
  Winograd(Isa isa, const WinogradShape& shape, const LostTap* lost_taps, int threads);

  int64_t task_count() const { return blocks_ * panel_groups_; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const;

  void run(const WinogradData& data, int64_t begin, int64_t end, std::byte* scratch) const;

 private:
  /// A tile's first output pixel.
  struct Corner {
    int64_t n, y, x;
  };

  Corner corner_of(int64_t tile) const;
  void advance(Corner& corner) const;
  int64_t working_bytes() const;
  void run_block(const WinogradData& data, int64_t block, int64_t panel_group, std::byte* scratch) const;
  /// Lists the tiles that need the fallback, and returns their number.
  size_t transform_inputs(const WinogradData& data, Corner corner, int64_t tiles, float* points,
                          OutputTile* uneven) const;
  void transform_outputs(const WinogradData& data, Corner corner, int64_t tiles, const float* points,
                         int64_t column, int64_t columns) const;

  Isa isa_;
  const F32GemmKernels* panels_;
  const WinogradKernels* transforms_;
  WinogradShape shape_;
  WinogradFallback fallback_;
  int64_t blocks_;
  int64_t block_tiles_;  // at most
  int64_t panel_groups_ = 1;
  // The floats between the tiles and between the points of the transformed inputs, and of the sums.
  int64_t input_width_, input_stride_;
  int64_t sum_width_, sum_stride_;
};

}  // namespace lissom
