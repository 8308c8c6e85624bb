// The one f32 product behind MatMul, Gemm, Conv and ConvTranspose.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/gemm/float/microkernel.h"
#include "lissom/small_vector.h"

namespace lissom {

/// The floats that a packed matrix takes.
int64_t packed_size(Isa isa, int64_t rows, int64_t columns);

/// Packs a matrix of `taps * depth` rows as consecutive panels (see PanelKernels::pack).
void pack_matrix(Isa isa, float* packed, const MatrixView& source, int64_t taps, int64_t depth,
                 int64_t columns);

/// An axis along which a product repeats with other operands. Strides are in floats.
struct ProductRepeat {
  int64_t count;
  int64_t a_stride;
  int64_t b_stride;
  int64_t out_stride;     // also the residual's
  int64_t column_stride;  // of the epilogue's vectors
};

/// Each position of a grid gives one row of the result: the rows of A at its taps, side by side, times B.
/// The elements of a row are consecutive in A, in the result and in the residual.
struct GemmShape {
  GridVector grid = {1, 1, 1, 1};
  int64_t depth = 0;  // of one tap
  int64_t columns = 0;
  /// Products of this depth and these columns that lie side by side in the rows, each with its own packed B.
  int64_t groups = 1;
  std::vector<Tap> taps = {Tap{}};
  GridVector a_steps = {};
  GridVector out_steps = {};
  GridVector residual_steps = {};
  SmallVector<ProductRepeat, 2> repeats;

  /// If not, B has these strides and one tap, and is packed piece by piece as it is needed.
  bool b_is_packed = true;
  int64_t b_row_stride = 0;
  int64_t b_column_stride = 0;

  int64_t rows() const { return grid[0] * grid[1] * grid[2] * grid[3]; }
  int64_t repeat_count() const;
  double flops() const;
  /// A rough time on one thread.
  double nanoseconds() const;
};

struct GemmData {
  const float* a;
  const float* b;
  float* out;
  const float* residual = nullptr;
  Epilogue epilogue;
  /// Whether to read B from its end, where the last product with it has left it in cache.
  bool backward = false;
};

/// A product cut into independent tasks. Neither the cuts nor the thread count change its result.
class Gemm {
 public:
  /// The result must not be empty.
  Gemm(Isa isa, GemmShape shape, int threads);

  int64_t task_count() const { return repeat_count_ * column_groups_ * row_blocks_; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const;

  /// Runs the tasks from `begin` up to `end`.
  void run(const GemmData& data, int64_t begin, int64_t end, std::byte* scratch) const;

 private:
  void cut(int threads);
  void find_leading_taps();
  GemmData repeated(GemmData data, int64_t index) const;
  void run_block(const GemmData& data, int64_t row_block, int64_t column_group, std::byte* scratch) const;
  void run_panel(const GemmData& data, PanelProduct product, int64_t group, float* packing_space) const;
  void activate(const UnaryOperation& activation, const PanelProduct& product) const;
  int64_t packing_bytes() const;

  Isa isa_;
  const PanelKernels* kernels_;
  GemmShape shape_;
  std::vector<float> zeros_;
  SmallVector<int64_t, 2> leading_offsets_;  // of the taps that are first to read their rows
  int64_t repeat_count_;
  int64_t group_panels_;
  int64_t panels_;  // of all groups
  int64_t column_groups_ = 1;
  int64_t row_blocks_ = 1;
  int64_t row_unit_;  // blocks are whole multiples of this
  // The sums are taken in slices that keep their part of a panel in cache: some taps, or a part of one.
  int64_t slice_taps_;
  int64_t slice_depth_;
  bool b_stays_;  // in cache from one block of rows to the next
};

}  // namespace lissom
