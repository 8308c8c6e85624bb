#include "kernels/gemm/plan.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace lissom {
namespace {

/// Blocks are not made shorter than this to balance the threads.
constexpr int64_t fewest_balancing_rows = 12;

/// The size of the parts when `total` is cut evenly into as few as possible of at most `limit`.
int64_t even_part(int64_t total, int64_t limit) {
  return total <= limit ? std::max<int64_t>(total, 1) : ceil_div(total, ceil_div(total, limit));
}

/// Null stays null.
template <class T>
void move_by(T*& pointer, int64_t bytes) {
  if (pointer)
    pointer = reinterpret_cast<T*>(reinterpret_cast<Address>(pointer) + static_cast<Address>(bytes));
}

int64_t activation_size(const MicroKernel& kernel) {
  return static_cast<int64_t>(size_of(kernel.activations));
}

/// The elements of a row of A that a block brings into the cache. Neighbours share taps that are read in
/// place.
int64_t cached_row_elements(const Blocking& blocking, const GemmShape& shape) {
  return std::max<int64_t>(blocking.reads_in_place ? shape.depth : shape.terms(), 1);
}

}  // namespace

// Planning.

GemmPlan::GemmPlan(const MicroKernel& kernel, GemmShape shape, int threads)
    : kernel_(&kernel),
      shape_(std::move(shape)),
      row_layout_(shape_, kernel.blocking.reads_in_place),
      batch_count_(shape_.batch_count()),
      group_panels_(ceil_div(shape_.columns, kernel.tile.columns)) {
  panel_bytes_ = kernel.packed_bytes(shape_.b_rows(), std::min<int64_t>(shape_.columns, kernel.tile.columns));
  group_bytes_ = kernel.packed_bytes(shape_.b_rows(), shape_.columns);
  b_is_resident_ = shape_.b_is_packed && shape_.groups * group_bytes_ <= kernel.blocking.resident_b_bytes;
  cut_slices();
  cut_rows();
  if (threads > 1) divide_among(threads);
  block_rows_ = ceil_div(ceil_div(shape_.rows(), row_unit_), row_blocks_) * row_unit_;
  if (kernel.convert_row)
    shared_bytes_ = round_up(checked_multiply(shape_.rows(), kernel.converted_row_bytes(shape_)), 64);
}

void GemmPlan::cut_slices() {
  const TileShape& tile = kernel_->tile;
  const int64_t elements = kernel_->blocking.slice_elements, depth = std::max<int64_t>(shape_.depth, 1);
  const int64_t width = std::min<int64_t>(round_up(shape_.columns, tile.lanes), tile.columns);
  const int64_t rows = elements > 0 ? elements / width : INT64_MAX;
  slice_depth_ = even_part(depth, rows);
  slice_taps_ = even_part(std::ssize(shape_.taps), std::max<int64_t>(rows / depth, 1));
}

void GemmPlan::cut_rows() {
  const Blocking& blocking = kernel_->blocking;
  const bool is_narrow = round_up(shape_.columns, kernel_->tile.lanes) < kernel_->tile.columns;
  row_unit_ = is_narrow ? blocking.narrow_row_unit : blocking.row_unit;

  // A row of the result counts as two bytes for each column, between its sizes in 8 bits and in 32.
  const int64_t row_bytes = cached_row_elements(blocking, shape_) * blocking.a_element_bytes;
  const int64_t fitting = b_is_resident_ ? blocking.short_block_bytes / (row_bytes + 2 * shape_.columns)
                                         : blocking.long_block_bytes / row_bytes;
  block_rows_ = round_up(std::clamp<int64_t>(fitting, blocking.min_rows, blocking.max_rows), row_unit_);

  const int64_t rows = shape_.rows();
  block_rows_ = std::min(block_rows_, round_up(rows, row_unit_));
  row_blocks_ = ceil_div(rows, block_rows_);
}

void GemmPlan::divide_among(int threads) {
  const Blocking& blocking = kernel_->blocking;
  if (batch_count_ >= 4 * threads || batch_count_ % threads == 0) return;

  // Threads that divide the rows all read the whole of B, and those that divide the columns all read A.
  const bool b_is_larger =
      shape_.terms() * shape_.columns > shape_.rows() * cached_row_elements(blocking, shape_);
  if (b_is_larger || blocking.always_divides_columns) {
    const int64_t tasks = row_layout_.is_even ? blocking.column_tasks : blocking.window_column_tasks;
    column_ranges_ = std::min(shape_.groups * group_panels_, tasks * threads);
  }

  const int64_t most_blocks = ceil_div(shape_.rows(), row_unit_) / ceil_div(fewest_balancing_rows, row_unit_);
  const auto is_balanced = [&] { return task_count() % threads == 0 || task_count() >= 8 * threads; };
  while (!is_balanced() && row_blocks_ < most_blocks) ++row_blocks_;
}

int64_t GemmPlan::scratch_bytes() const { return round_up(kernel_->scratch_bytes(*this), 64); }

// Running.

void GemmPlan::prepare_rows(const GemmData& data, int64_t begin, int64_t end) const {
  const int64_t stride = shape_.a_steps[3] * activation_size(*kernel_);
  for (int64_t row = begin; row < end; ++row)
    kernel_->convert_row(*this, data.shared, row, static_cast<const std::byte*>(data.a) + row * stride);
}

void GemmPlan::run(const GemmData& data, int64_t begin, int64_t end, std::byte* scratch) const {
  if (kernel_->enter_thread) kernel_->enter_thread();
  for (int64_t i = begin; i < end; ++i) run_task(data, data.backward ? begin + end - 1 - i : i, scratch);
  if (kernel_->leave_thread) kernel_->leave_thread();
}

void GemmPlan::run(const GemmBlock& block) const {
  if (kernel_->enter_thread) kernel_->enter_thread();
  multiply(block);
  if (kernel_->leave_thread) kernel_->leave_thread();
}

void GemmPlan::move_along(GemmData& data, const BatchAxis& axis, int64_t position) const {
  move_by(data.a, position * axis.a_stride * activation_size(*kernel_));
  move_by(data.b, position * axis.b_bytes);
  move_by(data.out, position * axis.out_stride * shape_.result_size);
  move_by(data.residual, position * axis.residual_stride * shape_.result_size);
  for (const float** vector : {&data.epilogue.shift, &data.epilogue.scale, &data.epilogue.bias})
    move_by(*vector, position * axis.column_stride * int64_t{sizeof(float)});
}

void GemmPlan::run_task(const GemmData& data, int64_t task, std::byte* scratch) const {
  const bool rows_first = kernel_->blocking.walks_rows_first;
  const int64_t inner_count = rows_first ? row_blocks_ : column_ranges_;
  const int64_t outer_count = rows_first ? column_ranges_ : row_blocks_;
  const int64_t inner = task % inner_count, outer = task / inner_count % outer_count;
  const int64_t row_block = rows_first ? inner : outer, range = rows_first ? outer : inner;
  const int64_t panels = shape_.groups * group_panels_;
  GemmBlock block{.plan = *this,
                  .data = data,
                  .matrix = task / inner_count / outer_count,
                  .first_panel = range * panels / column_ranges_,
                  .end_panel = (range + 1) * panels / column_ranges_,
                  .scratch = scratch};

  size_t axis = shape_.batch.size();
  for (int64_t rest = block.matrix; rest > 0; rest /= shape_.batch[axis].count) {
    --axis;
    move_along(block.data, shape_.batch[axis], rest % shape_.batch[axis].count);
  }
  block.rows = shape_.rows();
  if (row_blocks_ > 1) {
    const int64_t units = ceil_div(block.rows, row_unit_);
    block.first_row = row_block * units / row_blocks_ * row_unit_;
    block.rows = std::min(block.rows, (row_block + 1) * units / row_blocks_ * row_unit_) - block.first_row;
  }
  multiply(block);
}

void GemmPlan::multiply(const GemmBlock& block) const {
  if (kernel_->prepare_a) kernel_->prepare_a(block);
  const int64_t width = kernel_->tile.columns;
  const int64_t joined = kernel_->blocking.joins_panels ? block.end_panel - block.first_panel : 1;
  for (int64_t i = block.first_panel; i < block.end_panel; i += joined) {
    const int64_t index = block.data.backward ? block.first_panel + block.end_panel - joined - i : i;
    const int64_t group = shape_.groups == 1 ? 0 : index / group_panels_;
    const int64_t place = index - group * group_panels_;
    GemmPanel panel{shape_.b_is_packed ? static_cast<const std::byte*>(block.data.b) : nullptr, group,
                    group * shape_.columns + place * width,
                    std::min(shape_.columns - place * width, joined * width)};
    move_by(panel.b, group * group_bytes_ + place * panel_bytes_);
    kernel_->multiply(block, panel);
  }
}

}  // namespace lissom
