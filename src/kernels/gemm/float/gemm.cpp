#include "kernels/gemm/float/gemm.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

// Sizes in floats, for a second-level cache of 512 KB or more.
constexpr int64_t resident_b_size = 64 << 10;
constexpr int64_t a_block_size = 64 << 10;
constexpr int64_t slice_size = 32 << 10;

constexpr int64_t short_block_rows = 96;
constexpr int64_t long_block_rows = 264;

/// The floats that one row of a matrix takes, over all its panels.
int64_t packed_width(const PanelKernels& panels, int64_t columns) {
  const bool ends_in_lone_column = (columns & (panels.panel_width - 1)) == 1;
  return ends_in_lone_column ? columns : (columns + panels.lanes - 1) & -panels.lanes;
}

/// The size of the parts when `total` is cut evenly into as few as possible of at most `limit`.
int64_t even_part(int64_t total, int64_t limit) {
  return total <= limit ? std::max<int64_t>(total, 1) : ceil_div(total, ceil_div(total, limit));
}

}  // namespace

int64_t packed_size(Isa isa, int64_t rows, int64_t columns) {
  return checked_multiply(rows, packed_width(kernels<PanelKernels>(isa), columns));
}

void pack_matrix(Isa isa, float* packed, const MatrixView& source, int64_t taps, int64_t depth,
                 int64_t columns) {
  const PanelKernels& panels = kernels<PanelKernels>(isa);
  // Where a panel takes little of each source row, bands of rows keep the source in cache for all panels.
  const int64_t band = taps == 1 && source.column_stride == 1 ? 16 : depth;
  for (int64_t row = 0; row < depth * std::min<int64_t>(taps, 1); row += band) {
    for (int64_t column = 0; column < columns; column += panels.panel_width) {
      const int64_t count = std::min<int64_t>(columns - column, panels.panel_width);
      MatrixView part = source;
      part.data = static_cast<const char*>(source.data) +
                  4 * (row * source.row_stride + column * source.column_stride);
      panels.pack(packed + column * taps * depth + row * packed_width(panels, count), part, taps,
                  std::min(band, depth - row), count);
    }
  }
}

int64_t GemmShape::repeat_count() const {
  int64_t count = 1;
  for (const ProductRepeat& repeat : repeats) count *= repeat.count;
  return count;
}

double GemmShape::flops() const {
  return 2.0 * static_cast<double>(repeat_count() * groups * rows() * columns) * static_cast<double>(depth) *
         static_cast<double>(taps.size());
}

double GemmShape::nanoseconds() const {
  // Reading B costs as much as a dozen rows, and writing a result as much as a dozen terms.
  const double terms = static_cast<double>(depth) * static_cast<double>(taps.size());
  return static_cast<double>(repeat_count() * groups) * static_cast<double>(std::max<int64_t>(rows(), 12)) *
         static_cast<double>(round_up(columns, 16)) * (terms + 12) / 50;
}

Gemm::Gemm(Isa isa, GemmShape shape, int threads)
    : isa_(isa),
      kernels_(&kernels<PanelKernels>(isa)),
      shape_(std::move(shape)),
      repeat_count_(shape_.repeat_count()),
      group_panels_(ceil_div(shape_.columns, kernels_->panel_width)),
      panels_(shape_.groups * group_panels_) {
  const auto is_padded = [&](const Tap& tap) {
    for (size_t axis = 0; axis < shape_.grid.size(); ++axis) {
      if (tap.begin[axis] > 0 || tap.end[axis] < shape_.grid[axis]) return true;
    }
    return false;
  };
  if (std::any_of(shape_.taps.begin(), shape_.taps.end(), is_padded))
    zeros_.resize(shape_.groups * shape_.depth);
  cut(threads);
  find_leading_taps();
}

void Gemm::find_leading_taps() {
  if (shape_.taps.empty() || shape_.a_steps[3] > 4 * shape_.groups * shape_.depth) return;
  const int64_t furthest = std::ranges::max_element(shape_.taps, {}, &Tap::offset)->offset;
  leading_offsets_.push_back(furthest);
  // A window that moves down by two lines of the image also enters the line before its last.
  const int64_t half_line = shape_.grid[3] * shape_.a_steps[3] / 2;
  const auto earlier = std::find_if(shape_.taps.rbegin(), shape_.taps.rend(),
                                    [&](const Tap& tap) { return furthest - tap.offset > half_line; });
  if (earlier != shape_.taps.rend() && furthest - earlier->offset < shape_.a_steps[2])
    leading_offsets_.push_back(earlier->offset);
}

void Gemm::cut(int threads) {
  const int64_t rows = shape_.rows();
  const int64_t taps = std::ssize(shape_.taps);
  const int64_t depth = std::max<int64_t>(shape_.depth, 1);
  const int64_t b_size = shape_.groups * taps * depth * shape_.columns;

  const int64_t width = std::min<int64_t>(round_up(shape_.columns, kernels_->lanes), kernels_->panel_width);
  const int64_t slice = slice_size / width;
  slice_depth_ = even_part(depth, slice);
  slice_taps_ = even_part(taps, std::max<int64_t>(slice / depth, 1));

  // While B stays in cache, short blocks keep the rows of A and of the result close too. Otherwise each
  // block fetches B again, and should be as long as the cache allows.
  b_stays_ = shape_.b_is_packed && b_size <= resident_b_size;
  const int64_t block_rows =
      b_stays_ ? short_block_rows : std::clamp(a_block_size / depth, short_block_rows, long_block_rows);
  row_unit_ = width < kernels_->panel_width ? 8 : kernels_->tile_rows;
  const int64_t units = ceil_div(rows, row_unit_);
  row_blocks_ = ceil_div(units, ceil_div(block_rows, row_unit_));
  if (threads == 1 || repeat_count_ >= 4 * threads || repeat_count_ % threads == 0) return;

  // Threads that divide the rows all read the whole of B, and those that divide the columns all read A.
  if (b_size > rows * shape_.groups * depth) column_groups_ = std::min<int64_t>(panels_, 4 * threads);
  const auto is_balanced = [&] { return task_count() % threads == 0 || task_count() >= 8 * threads; };
  while (!is_balanced() && 2 * (row_blocks_ + 1) <= units) ++row_blocks_;
}

int64_t Gemm::packing_bytes() const {
  return shape_.b_is_packed ? 0 : round_up(4 * slice_depth_ * kernels_->panel_width, 64);
}

int64_t Gemm::scratch_bytes() const {
  const int64_t block_rows = ceil_div(ceil_div(shape_.rows(), row_unit_), row_blocks_) * row_unit_;
  return packing_bytes() +
         round_up(block_rows * (std::ssize(shape_.taps) + 2) * int64_t{sizeof(Address)}, 64);
}

void Gemm::run(const GemmData& data, int64_t begin, int64_t end, std::byte* scratch) const {
  for (int64_t i = begin; i < end; ++i) {
    const int64_t task = data.backward ? begin + end - 1 - i : i;
    const int64_t group = task / row_blocks_;
    run_block(repeated(data, group / column_groups_), task % row_blocks_, group % column_groups_, scratch);
  }
}

GemmData Gemm::repeated(GemmData data, int64_t index) const {
  for (size_t axis = shape_.repeats.size(); index > 0;) {
    const ProductRepeat& repeat = shape_.repeats[--axis];
    const int64_t position = index % repeat.count;
    index /= repeat.count;
    data.out += position * repeat.out_stride;
    if (shape_.depth > 0) {
      data.a += position * repeat.a_stride;
      data.b += position * repeat.b_stride;
    }
    if (data.residual) data.residual += position * repeat.out_stride;
    if (data.epilogue.shift) data.epilogue.shift += position * repeat.column_stride;
    if (data.epilogue.scale) data.epilogue.scale += position * repeat.column_stride;
    if (data.epilogue.bias) data.epilogue.bias += position * repeat.column_stride;
  }
  return data;
}

void Gemm::run_block(const GemmData& data, int64_t row_block, int64_t column_group,
                     std::byte* scratch) const {
  const int64_t all_rows = shape_.rows();
  const int64_t units = ceil_div(all_rows, row_unit_);
  const int64_t first_row = row_block * units / row_blocks_ * row_unit_;
  const int64_t rows = std::min(all_rows, (row_block + 1) * units / row_blocks_ * row_unit_) - first_row;

  Address* const out = reinterpret_cast<Address*>(scratch + packing_bytes());
  Address* const residual = data.residual ? out + rows : nullptr;
  Address* const a = out + 2 * rows;
  const GridRange range(shape_.grid, first_row, rows);
  range.locate(out, data.out, shape_.out_steps);
  if (residual) range.locate(residual, data.residual, shape_.residual_steps);
  range.locate(a, data.a, shape_.a_steps, shape_.taps, zeros_.data());

  PanelProduct product{.rows = rows, .a = a, .out = out, .residual = residual};
  const int64_t begin = column_group * panels_ / column_groups_,
                end = (column_group + 1) * panels_ / column_groups_;
  // Once B is in cache, it is the next block's rows that come from afar.
  Lookahead lookaheads[max_lookaheads];
  if (b_stays_ && row_block > 0) {
    const GridVector next = GridRange(shape_.grid, first_row + rows, 0).start();
    const auto add = [&](const float* array, const GridVector& steps, int64_t offset) {
      if (steps[3] <= 0 || steps[3] > resident_b_size / rows) return;
      const auto bytes = static_cast<uint32_t>(rows * steps[3] / (end - begin) * sizeof(float));
      const Address start = static_cast<Address>(offset_at(next, steps) + offset) * sizeof(float);
      lookaheads[product.lookahead_count++] = {reinterpret_cast<Address>(array) + start, bytes};
    };
    for (const int64_t offset : leading_offsets_) add(data.a, shape_.a_steps, offset);
    add(data.out, shape_.out_steps, 0);
    if (residual) add(data.residual, shape_.residual_steps, 0);
    product.lookaheads = lookaheads;
  }
  for (int64_t turn = begin; turn < end; ++turn) {
    const int64_t panel = data.backward ? begin + end - 1 - turn : turn;
    const int64_t group = shape_.groups == 1 ? 0 : panel / group_panels_;
    const int64_t column = (panel - group * group_panels_) * kernels_->panel_width;
    product.column = group * shape_.columns + column;
    product.columns = std::min<int64_t>(shape_.columns - column, kernels_->panel_width);
    run_panel(data, product, group, reinterpret_cast<float*>(scratch));
    for (uint32_t i = 0; i < product.lookahead_count; ++i) lookaheads[i].start += lookaheads[i].bytes;
    if (!activates_in_registers(data.epilogue.activation)) activate(data.epilogue.activation, product);
  }
}

void Gemm::run_panel(const GemmData& data, PanelProduct product, int64_t group, float* packing_space) const {
  const int64_t taps = std::ssize(shape_.taps);
  const int64_t width = packed_width(*kernels_, product.columns);
  const int64_t columns_before =
      product.column + group * (packed_width(*kernels_, shape_.columns) - shape_.columns);
  product.panel = shape_.b_is_packed ? data.b + columns_before * taps * shape_.depth : packing_space;
  const int64_t first = product.first = group * shape_.depth, end = first + shape_.depth;
  // A lone tile reads B in one straight run, which the hardware follows best by itself.
  const bool streams_b = shape_.b_is_packed && !product.lookaheads && product.rows > kernels_->tile_rows;
  Lookahead next_slice;
  for (int64_t tap = 0;;) {
    product.taps = std::min(slice_taps_, taps - tap);
    product.depth = std::min(slice_depth_, end - product.first);
    const bool ends_taps = taps == 0 || product.first + product.depth == end;
    if (ends_taps && tap + product.taps == taps) product.epilogue = &data.epilogue;
    if (!shape_.b_is_packed && product.depth > 0) {
      const float* corner =
          data.b + product.first * shape_.b_row_stride + product.column * shape_.b_column_stride;
      kernels_->pack(packing_space, {corner, shape_.b_row_stride, shape_.b_column_stride}, 1, product.depth,
                     product.columns);
    }
    const int64_t slice = product.taps * product.depth * width;
    if (streams_b) {
      next_slice = {reinterpret_cast<Address>(product.panel + slice),
                    static_cast<uint32_t>(slice * sizeof(float))};
      product.lookaheads = &next_slice;
      product.lookahead_count = 1;
    }
    kernels_->multiply(product);
    if (product.epilogue) return;

    product.resume = true;
    if (shape_.b_is_packed) product.panel += slice;
    product.first += product.depth;
    if (ends_taps) {
      product.first = first;
      product.a += product.taps * product.rows;
      tap += product.taps;
    }
  }
}

void Gemm::activate(const UnaryOperation& activation, const PanelProduct& product) const {
  const int64_t stride = shape_.out_steps[3];
  const auto step = static_cast<Address>(stride) * sizeof(float);
  for (int64_t row = 0, end = 1; row < product.rows; row = end++) {
    while (end < product.rows && product.out[end] == product.out[end - 1] + step) ++end;
    finish_activation(isa_, activation, reinterpret_cast<float*>(product.out[row]) + product.column,
                      end - row, product.columns, stride);
  }
}

}  // namespace lissom
