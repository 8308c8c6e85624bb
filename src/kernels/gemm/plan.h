// The one GEMM driver, behind matrix products, dense convolutions and experts in every weight format.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/gemm/microkernel.h"
#include "kernels/gemm/row_layout.h"
#include "kernels/gemm/shape.h"

namespace lissom {

/// A GEMM cut into independent tasks, each a block of rows times a range of panels. Neither the cuts nor the
/// thread count change its result. A run has two stages, and the first ends before the second begins:
///
///     plan.prepare_rows(data, 0, plan.rows_to_prepare());  // in any ranges, on any threads
///     plan.run(data, 0, plan.task_count(), scratch);       // likewise
///
/// The first does nothing unless `shared_bytes` is positive.
class GemmPlan {
 public:
  /// The result must not be empty.
  GemmPlan(const MicroKernel& kernel, GemmShape shape, int threads);

  /// For GemmData::shared.
  int64_t shared_bytes() const { return shared_bytes_; }
  /// What each thread needs: a multiple of 64.
  int64_t scratch_bytes() const;

  int64_t rows_to_prepare() const { return shared_bytes_ > 0 ? shape_.rows() : 0; }
  /// Converts the rows of A if the micro-kernel asks for that.
  void prepare_rows(const GemmData& data, int64_t begin, int64_t end) const;

  int64_t task_count() const { return batch_count_ * column_ranges_ * row_blocks_; }
  void run(const GemmData& data, int64_t begin, int64_t end, std::byte* scratch) const;
  /// A task that the caller has cut, of at most `block_rows` rows, as for the rows that chose one expert.
  void run(const GemmBlock& block) const;

  // For micro-kernels.

  template <class Kernel = MicroKernel>
  const Kernel& kernel() const {
    return static_cast<const Kernel&>(*kernel_);
  }
  const GemmShape& shape() const { return shape_; }
  const RowLayout& row_layout() const { return row_layout_; }
  /// The most rows in a block.
  int64_t block_rows() const { return block_rows_; }
  /// From one packed panel to the next.
  int64_t panel_bytes() const { return panel_bytes_; }
  /// Whether B stays in cache from one block of rows to the next.
  bool b_is_resident() const { return b_is_resident_; }
  // A slice of a panel is some taps, or a part of one.
  int64_t slice_taps() const { return slice_taps_; }
  int64_t slice_depth() const { return slice_depth_; }

 private:
  void cut_slices();
  void cut_rows();
  void divide_among(int threads);
  void move_along(GemmData& data, const BatchAxis& axis, int64_t position) const;
  void run_task(const GemmData& data, int64_t task, std::byte* scratch) const;
  void multiply(const GemmBlock& block) const;

  const MicroKernel* kernel_;
  GemmShape shape_;
  RowLayout row_layout_;
  int64_t batch_count_;
  int64_t group_panels_;
  int64_t panel_bytes_, group_bytes_;
  bool b_is_resident_;
  int64_t slice_taps_, slice_depth_;
  int64_t row_unit_, block_rows_;
  int64_t row_blocks_;
  int64_t column_ranges_ = 1;
  int64_t shared_bytes_ = 0;
};

/// One task, as a micro-kernel sees it.
struct GemmBlock {
  const GemmPlan& plan;
  /// Moved to the task's position in the batch, or to its expert, as far as a BatchAxis says.
  GemmData data;
  /// The number of that position or expert.
  int64_t matrix;
  int64_t first_row, rows;
  int64_t first_panel, end_panel;  // counted over all groups
  std::byte* scratch;
};

struct GemmPanel {
  /// Null if B is not packed.
  const std::byte* b;
  int64_t group;
  int64_t column;  // of the result
  int64_t columns;
};

}  // namespace lissom
