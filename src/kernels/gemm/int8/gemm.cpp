#include "kernels/gemm/int8/gemm.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

constexpr int64_t integer_row_unit = 12;  // a multiple of every tile's height
/// The rows whose sums wait in the first cache to be finished together.
constexpr int64_t strip_rows = 4 * integer_row_unit;
constexpr int64_t longest_integer_block = 8 * strip_rows;
// In bytes, for a second-level cache of 512 KB or more.
constexpr int64_t resident_weight_bytes = 256 << 10;
constexpr int64_t short_block_bytes = 96 << 10;
constexpr int64_t long_block_bytes = 240 << 10;

}  // namespace

IntegerUnit::IntegerUnit() : IntegerUnit(active_isa(), active_byte_dot()) {}

IntegerUnit::IntegerUnit(Isa set, ByteDot way)
    : isa(set),
      dot(way),
      panels(&kernels<IntegerPanelKernels>(set)),
      dots(&panels->by_dot[static_cast<int>(way)]) {}

int64_t IntegerUnit::packed_bytes(int64_t depth, int64_t columns) const {
  const int64_t quad_bytes = checked_multiply(ceil_div(depth, 4), 4 * panels->panel_width + dots->list_bytes);
  return checked_multiply(ceil_div(columns, panels->panel_width),
                          panels->header_bytes + round_up(quad_bytes, 64));
}

void IntegerUnit::pack(std::byte* packed, const ByteMatrix& source, int64_t depth, int64_t columns) const {
  const int64_t panel_bytes = packed_bytes(depth, 1), width = panels->panel_width;
  for (int64_t column = 0; column < columns; column += width, packed += panel_bytes) {
    ByteMatrix part = source;
    if (depth > 0) part.data += column * source.column_stride;
    dots->pack(packed, part, depth, std::min(columns - column, width));
  }
}

int32_t IntegerUnit::zero_of(const uint8_t* stored, bool is_signed) const {
  return ((stored ? *stored : 0) ^ (is_signed ? 128 : 0)) - (dots->takes_signed_rows ? 128 : 0);
}

void IntegerUnit::finish(IntegerTile& tile) const {
  const Int8Epilogue& how = *tile.finish;
  (how.requantize ? how.requantize : panels->write)(tile);
  finish_activation(isa, how.activation, static_cast<float*>(tile.out), tile.rows, tile.columns,
                    tile.out_stride);
  // As numbers, because the rows after the last do not exist.
  const auto bytes = static_cast<Address>(tile.rows * (how.requantize ? 1 : 4));
  tile.out = reinterpret_cast<void*>(reinterpret_cast<Address>(tile.out) + bytes * tile.out_stride);
  if (tile.residual)
    tile.residual =
        reinterpret_cast<void*>(reinterpret_cast<Address>(tile.residual) + bytes * tile.residual_stride);
  if (tile.row_scales) tile.row_scales += tile.rows;
}

void Int8GemmData::place(IntegerTile& tile, int64_t out_offset, int64_t residual_offset) const {
  const int64_t size = finish.requantize ? 1 : 4;
  tile.out = static_cast<std::byte*>(out) + out_offset * size;
  tile.residual = residual ? static_cast<const std::byte*>(residual) + residual_offset * size : nullptr;
}

bool has_column_zeros(const Int8Epilogue& finish, int64_t begin, int64_t end) {
  const Spread<uint8_t>& zeros = finish.column_zeros;
  if (!zeros.data) return !finish.b_is_signed;
  const uint8_t* first = zeros.data + begin * zeros.stride;
  return *first != (finish.b_is_signed ? 0 : 128) ||
         (zeros.stride && std::memcmp(first, first + 1, static_cast<size_t>(end - begin - 1)) != 0);
}

double Int8GemmShape::operations() const {
  return 2.0 * static_cast<double>(repeats * rows() * columns) * static_cast<double>(terms());
}

double Int8GemmShape::nanoseconds() const {
  // Reading B costs as much as a dozen rows, and finishing a result as much as 32 terms.
  return static_cast<double>(repeats) * static_cast<double>(std::max<int64_t>(rows(), 12)) *
         static_cast<double>(round_up(columns, 16)) * static_cast<double>(terms() + 32) / 200;
}

Int8Gemm::Int8Gemm(const IntegerUnit& unit, Int8GemmShape shape, int threads)
    : unit_(unit),
      shape_(std::move(shape)),
      row_bytes_(round_up(shape_.terms(), 4)),
      panel_bytes_(unit.packed_bytes(shape_.terms(), 1)),
      panels_(ceil_div(shape_.columns, unit.panels->panel_width)) {
  const Tap& tap = shape_.taps[0];
  has_even_rows_ = shape_.taps.size() == 1 && tap.offset == 0;
  for (int64_t axis = 3, span = 1; axis >= 0; span *= shape_.grid[axis--]) {
    has_even_rows_ &= tap.begin[axis] <= 0 && tap.end[axis] >= shape_.grid[axis] &&
                      (shape_.grid[axis] == 1 || shape_.a_steps[axis] == span * shape_.a_steps[3]);
  }
  if (!has_even_rows_) find_runs();
  cut(threads);
}

void Int8Gemm::find_runs() {
  for (size_t i = 0; i < shape_.taps.size(); ++i) {
    const Tap &tap = shape_.taps[i], &before = shape_.taps[i - (i > 0)];
    const bool follows = i > 0 && tap.offset == before.offset + shape_.depth &&
                         tap.begin[3] <= before.begin[3] && tap.end[3] <= before.end[3] &&
                         std::equal(&tap.begin[1], &tap.begin[3], &before.begin[1]) &&
                         std::equal(&tap.end[1], &tap.end[3], &before.end[1]);
    TapRun& run = follows ? runs_.back() : runs_.emplace_back(TapRun{i, 0, 0, INT64_MAX});
    run = {run.first, run.count + 1, std::max(run.begin, tap.begin[3]), std::min(run.end, tap.end[3])};
  }
}

void Int8Gemm::cut(int threads) {
  const int64_t rows = shape_.rows();
  // While B stays in cache, short blocks keep A and the result close too. Otherwise each block fetches B
  // again.
  const int64_t fitting = panels_ * panel_bytes_ <= resident_weight_bytes
                              ? short_block_bytes / (row_bytes_ + 2 * shape_.columns)
                              : long_block_bytes / (row_bytes_ + 1);
  int64_t blocks = ceil_div(rows, std::clamp(fitting, 2 * strip_rows, longest_integer_block));
  if (threads > 1 && shape_.repeats < 4 * threads) {
    // Threads that divide the rows all read the whole of B, and those that divide the columns all read A.
    if (shape_.columns > rows)
      column_groups_ = std::min<int64_t>(panels_, (has_even_rows_ ? 4 : 1) * threads);
    if (column_groups_ < threads) blocks = round_up(blocks, threads);
  }
  block_rows_ = std::min(rows, round_up(ceil_div(rows, blocks), integer_row_unit));
  row_blocks_ = ceil_div(rows, block_rows_);
}

int64_t Int8Gemm::scratch_bytes() const {
  return round_up(block_rows_ * row_bytes_, 64) + round_up(block_rows_ * int64_t{sizeof(RowTerms)}, 64);
}

void Int8Gemm::gather_line(uint8_t* target, const uint8_t* a, const GridVector& position, int64_t length,
                           bool flips, int padding) const {
  const int64_t depth = shape_.depth, step = shape_.a_steps[3], start = offset_at(position, shape_.a_steps);
  // These take positions from `from` up to `to`, and `count` taps from `first`.
  const auto copy = [&](int64_t from, int64_t to, size_t first, int64_t count) {
    if (from >= to) return;
    unit_.panels->copy_rows(target + from * row_bytes_ + static_cast<int64_t>(first) * depth, row_bytes_,
                            a + (start + from * step + shape_.taps[first].offset), step, to - from,
                            count * depth, flips);
  };
  const auto pad = [&](int64_t from, int64_t to, size_t first, int64_t count) {
    for (; from < to; ++from)
      std::fill_n(target + from * row_bytes_ + static_cast<int64_t>(first) * depth, count * depth, padding);
  };
  // Along a run, the taps that exist for a position are neighbours too.
  const auto copy_edge = [&](int64_t at, const TapRun& run) {
    const auto exists = [&](size_t tap) {
      return position[3] + at >= shape_.taps[tap].begin[3] && position[3] + at < shape_.taps[tap].end[3];
    };
    size_t first = run.first, end = run.first + run.count;
    while (first < end && !exists(first)) ++first;
    while (first < end && !exists(end - 1)) --end;
    pad(at, at + 1, run.first, static_cast<int64_t>(run.count));
    if (first < end) copy(at, at + 1, first, static_cast<int64_t>(end - first));
  };
  for (const TapRun& run : runs_) {
    const auto count = static_cast<int64_t>(run.count);
    if (!crosses_line(shape_.taps[run.first], position)) {
      pad(0, length, run.first, count);
      continue;
    }
    const int64_t begin = std::clamp<int64_t>(run.begin - position[3], 0, length);
    const int64_t end = std::clamp(run.end - position[3], begin, length);
    copy(begin, end, run.first, count);
    for (int64_t at = 0; at < begin; ++at) copy_edge(at, run);
    for (int64_t at = end; at < length; ++at) copy_edge(at, run);
  }
}

void Int8Gemm::gather_rows(uint8_t* target, const uint8_t* a, int64_t first, int64_t rows, bool flips,
                           int padding) const {
  if (has_even_rows_) {
    const int64_t step = shape_.a_steps[3];
    const bool is_one_piece = step == row_bytes_ && shape_.depth == row_bytes_;
    return unit_.panels->copy_rows(target, row_bytes_, a + first * step, step, is_one_piece ? 1 : rows,
                                   is_one_piece ? rows * step : shape_.depth, flips);
  }
  for (int64_t done = 0; done < rows;) {
    const GridVector position = GridRange(shape_.grid, first + done, 0).start();
    const int64_t length = std::min(rows - done, shape_.grid[3] - position[3]);
    gather_line(target + done * row_bytes_, a, position, length, flips, padding);
    done += length;
  }
}

void Int8Gemm::run(const Int8GemmData& data, int64_t begin, int64_t end, std::byte* scratch) const {
  for (int64_t task = begin; task < end; ++task) run_task(data, task, scratch);
}

void Int8Gemm::run_task(const Int8GemmData& data, int64_t task, std::byte* scratch) const {
  const IntegerPanelKernels& panels = *unit_.panels;
  const int64_t group = task % column_groups_, block = task / column_groups_;
  const int64_t repeat = block / row_blocks_, first = block % row_blocks_ * block_rows_;
  const int64_t rows = std::min(block_rows_, shape_.rows() - first),
                first_of_all = repeat * shape_.rows() + first;
  const int64_t width = panels.panel_width, terms = shape_.terms(), skipped = repeat * shape_.columns;
  const int64_t begin = group * panels_ / column_groups_ * width;
  const int64_t end = std::min(shape_.columns, (group + 1) * panels_ / column_groups_ * width);

  // The rows, as the kernels take them.
  const bool is_signed = unit_.dots->takes_signed_rows, flips = data.a_is_signed != is_signed;
  const int32_t zero = unit_.zero_of(data.row_zeros.data, data.a_is_signed);
  auto* const copy = reinterpret_cast<uint8_t*>(scratch);
  const uint8_t* a = copy;
  int64_t a_stride = row_bytes_;
  if (terms > 0 && has_even_rows_ && !flips && terms == row_bytes_) {
    a_stride = shape_.a_steps[3];
    a = data.a + repeat * shape_.a_repeat + first * a_stride;
  } else if (terms > 0) {
    gather_rows(copy, data.a + repeat * shape_.a_repeat, first, rows, flips, zero & 0xff);
  }

  auto* const row_terms = reinterpret_cast<RowTerms*>(scratch + round_up(block_rows_ * row_bytes_, 64));
  const bool has_row_terms =
      data.row_zeros.stride || has_column_zeros(data.finish, skipped + begin, skipped + end);
  for (int64_t row = 0; has_row_terms && row < rows; ++row) {
    const int32_t own = data.row_zeros.stride
                            ? unit_.zero_of(data.row_zeros.data + first_of_all + row, data.a_is_signed)
                            : zero;
    row_terms[row] = {static_cast<uint32_t>(own - zero), static_cast<uint32_t>(-terms * own)};
  }
  if (has_row_terms && terms > 0) panels.sum_rows(row_terms, a, a_stride, rows, terms, is_signed);

  Int8Epilogue finish = data.finish;
  if (data.row_scales.data && !data.row_scales.stride) finish.factor *= *data.row_scales.data;
  const int64_t out_offset = repeat * shape_.out_repeat + first * shape_.out_stride;
  const int64_t residual_offset = repeat * shape_.residual_repeat + first * shape_.residual_stride;

  ColumnTerms column_terms;
  alignas(64) uint32_t sums[(strip_rows + integer_row_unit) * widest_panel];
  // The tiles fetch the next panel between them. A lone tile without a list reads in one run, which the
  // hardware follows.
  const int64_t tiles = ceil_div(rows, unit_.dots->tile_rows);
  IntegerPanelProduct product{
      .quads = row_bytes_ / 4,
      .a_stride = a_stride,
      .panel = data.b + ((shape_.repeats_b ? repeat * panels_ : 0) + begin / width) * panel_bytes_,
      .start = column_terms.start,
      .sums = sums,
      .step = static_cast<Address>(
          tiles > 1 || unit_.dots->list_bytes ? ceil_div(4 * width + unit_.dots->list_bytes, tiles) : 0)};
  for (int64_t column = begin; column < end; column += width, product.panel += panel_bytes_) {
    product.columns = std::min(width, end - column);
    product.ahead = reinterpret_cast<Address>(product.panel + panel_bytes_);
    panels.describe_columns(column_terms, product.panel, finish, zero, skipped + column, product.columns);
    IntegerTile tile{.finish = &finish,
                     .terms = &column_terms,
                     .sums = sums,
                     .columns = product.columns,
                     .row_scales = data.row_scales.stride ? data.row_scales.data + first_of_all : nullptr,
                     .out_stride = shape_.out_stride,
                     .residual_stride = shape_.residual_stride};
    data.place(tile, out_offset + column, residual_offset + column);
    for (int64_t row = 0; row < rows; row += tile.rows) {
      // The last strip takes the remainder as well.
      tile.rows = product.rows = rows - row < strip_rows + integer_row_unit ? rows - row : strip_rows;
      product.a = a + row * a_stride;
      unit_.dots->multiply(product);
      if (has_row_terms) panels.subtract_row_terms(sums, column_terms, row_terms + row, tile.rows);
      unit_.finish(tile);
    }
  }
}

}  // namespace lissom
