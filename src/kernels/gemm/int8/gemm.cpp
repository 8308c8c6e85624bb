#include "kernels/gemm/int8/gemm.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <vector>

#include "base/arithmetic.h"
#include "kernels/copy/strided_copy.h"

namespace lissom {

int64_t int8_panel_bytes(const Int8GemmKernels& loops, int64_t depth, int list_bytes) {
  return loops.header_bytes +
         round_up(checked_multiply(ceil_div(depth, 4), 4 * loops.panel_width + list_bytes), 64);
}

void pack_int8_panels(PackInt8Panel pack, int64_t panel_width, int64_t panel_bytes, std::byte* packed,
                      const ByteMatrix& source, int64_t depth, int64_t columns) {
  for (int64_t column = 0; column < columns; column += panel_width, packed += panel_bytes) {
    ByteMatrix part = source;
    if (depth > 0) part.data += column * source.column_stride;
    pack(packed, part, depth, std::min(columns - column, panel_width));
  }
}

bool has_column_zero_points(const Int8Epilogue& epilogue, int64_t begin, int64_t end) {
  const Spread<uint8_t>& zero_points = epilogue.column_zero_points;
  if (!zero_points.data) return !epilogue.b_is_signed;
  const uint8_t* first = zero_points.data + begin * zero_points.stride;
  return *first != (epilogue.b_is_signed ? 0 : 128) ||
         (zero_points.stride && std::memcmp(first, first + 1, static_cast<size_t>(end - begin - 1)) != 0);
}

void place_tile(Int8Tile& tile, const GemmData& data, int64_t out_offset, int64_t residual_offset) {
  const int64_t size = tile.epilogue->requantize ? 1 : 4;
  tile.out = static_cast<std::byte*>(data.out) + out_offset * size;
  tile.residual =
      data.residual ? static_cast<const std::byte*>(data.residual) + residual_offset * size : nullptr;
}

void write_tile(Isa isa, const Int8GemmKernels& loops, Int8Tile& tile) {
  const Int8Epilogue& how = *tile.epilogue;
  (how.requantize ? how.requantize : loops.write)(tile);
  apply_activation(isa, how.activation, static_cast<float*>(tile.out), tile.rows, tile.columns,
                   tile.out_stride);
  // As numbers, because the rows after the last do not exist.
  const auto bytes = static_cast<Address>(tile.rows * (how.requantize ? 1 : 4));
  tile.out = reinterpret_cast<void*>(reinterpret_cast<Address>(tile.out) + bytes * tile.out_stride);
  if (tile.residual)
    tile.residual =
        reinterpret_cast<void*>(reinterpret_cast<Address>(tile.residual) + bytes * tile.residual_stride);
  if (tile.row_scales) tile.row_scales += tile.rows;
}

namespace int8_gemm {
namespace {

/// The start of a thread's scratch memory. The gathered rows follow, and then their RowTerms.
struct alignas(64) BlockState {
  const uint8_t* a;
  int64_t a_stride;
  int32_t zero_point;
  const RowTerms* row_terms;  // null if they are all 0
  const float* row_scales;    // null if there is one for all, which is then part of the epilogue's factor
  Address prefetch_step;
  Int8Epilogue epilogue;
};

/// A row of A in whole quads.
int64_t padded_terms(const GemmShape& shape) { return round_up(shape.terms(), 4); }

int64_t gathered_bytes(const GemmPlan& plan) {
  return round_up(plan.block_rows() * padded_terms(plan.shape()), 64);
}

void gather_line(const GemmPlan& plan, uint8_t* target, const uint8_t* a, const GridVector& position,
                 int64_t length, bool flips, int padding) {
  const GemmShape& shape = plan.shape();
  const auto copy_rows = plan.kernel<Int8MicroKernel>().shared->copy_rows;
  const int64_t row_bytes = padded_terms(shape);
  const int64_t depth = shape.depth, step = shape.a_steps[3], start = offset_at(position, shape.a_steps);
  // These take positions from `from` up to `to`, and `count` taps from `first`.
  const auto copy = [&](int64_t from, int64_t to, size_t first, int64_t count) {
    if (from >= to) return;
    copy_rows(target + from * row_bytes + static_cast<int64_t>(first) * depth, row_bytes,
              a + (start + from * step + shape.taps[first].offset), step, to - from, count * depth, flips);
  };
  const auto pad = [&](int64_t from, int64_t to, size_t first, int64_t count) {
    for (; from < to; ++from)
      std::fill_n(target + from * row_bytes + static_cast<int64_t>(first) * depth, count * depth, padding);
  };
  // Along a run, the taps that exist for a position are neighbours too.
  const auto copy_edge = [&](int64_t at, const TapRun& run) {
    const auto exists = [&](size_t tap) {
      return position[3] + at >= shape.taps[tap].begin[3] && position[3] + at < shape.taps[tap].end[3];
    };
    size_t first = run.first, end = run.first + run.count;
    while (first < end && !exists(first)) ++first;
    while (first < end && !exists(end - 1)) --end;
    pad(at, at + 1, run.first, static_cast<int64_t>(run.count));
    if (first < end) copy(at, at + 1, first, static_cast<int64_t>(end - first));
  };
  for (const TapRun& run : plan.row_layout().runs) {
    const auto count = static_cast<int64_t>(run.count);
    if (!crosses_line(shape.taps[run.first], position)) {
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

void gather_rows(const GemmBlock& block, uint8_t* target, bool flips, int padding) {
  const GemmPlan& plan = block.plan;
  const GemmShape& shape = plan.shape();
  const auto* const a = static_cast<const uint8_t*>(block.data.a);
  const int64_t first = block.first_row, rows = block.rows, row_bytes = padded_terms(shape);
  if (plan.row_layout().is_even) {
    const int64_t step = shape.a_steps[3];
    const bool is_one_piece = step == row_bytes && shape.depth == row_bytes;
    return plan.kernel<Int8MicroKernel>().shared->copy_rows(target, row_bytes, a + first * step, step,
                                                            is_one_piece ? 1 : rows,
                                                            is_one_piece ? rows * step : shape.depth, flips);
  }
  for (int64_t done = 0; done < rows;) {
    const GridVector position = GridRange(shape.grid, first + done, 0).start();
    const int64_t length = std::min(rows - done, shape.grid[3] - position[3]);
    gather_line(plan, target + done * row_bytes, a, position, length, flips, padding);
    done += length;
  }
}

/// Null unless the rows have zero points of their own, or B has some that matter.
const RowTerms* describe_rows(const GemmBlock& block, const BlockState& state, RowTerms* row_terms) {
  const auto& kernel = block.plan.kernel<Int8MicroKernel>();
  const GemmShape& shape = block.plan.shape();
  const Int8Quantization& given = *block.data.quantization;
  const int64_t skipped = block.matrix * shape.columns, terms = shape.terms();
  const int64_t begin = block.first_panel * kernel.tile.columns;
  const int64_t end = std::min(shape.columns, block.end_panel * kernel.tile.columns);
  if (!given.row_zero_points.stride &&
      !has_column_zero_points(given.epilogue, skipped + begin, skipped + end))
    return nullptr;

  const int64_t first = block.matrix * shape.rows() + block.first_row;
  for (int64_t row = 0; row < block.rows; ++row) {
    const int32_t own = given.row_zero_points.stride
                            ? zero_point_of(given.row_zero_points.data + first + row, given.a_is_signed,
                                            kernel.takes_signed_rows)
                            : state.zero_point;
    row_terms[row] = {static_cast<uint32_t>(own - state.zero_point), static_cast<uint32_t>(-terms * own)};
  }
  if (terms > 0)
    kernel.shared->sum_rows(row_terms, state.a, state.a_stride, block.rows, terms, kernel.takes_signed_rows);
  return row_terms;
}

}  // namespace

double nanoseconds(const GemmShape& shape) {
  // Reading B costs as much as a dozen rows, and the epilogue of a result as much as 32 terms.
  return static_cast<double>(shape.batch_count()) * static_cast<double>(std::max<int64_t>(shape.rows(), 12)) *
         static_cast<double>(round_up(shape.columns, 16)) * static_cast<double>(shape.terms() + 32) / 200;
}

int64_t measure_b(const MicroKernel& given, int64_t rows, int64_t columns) {
  const auto& kernel = static_cast<const Int8MicroKernel&>(given);
  return checked_multiply(ceil_div(columns, kernel.tile.columns),
                          int8_panel_bytes(*kernel.shared, rows, kernel.list_bytes));
}

void pack_b(const MicroKernel& kernel, void* packed, const WeightMatrix& source) {
  const auto& [view, type, depth, columns, taps] = source;
  const int64_t terms = taps * depth;
  ByteMatrix bytes{static_cast<const uint8_t*>(view.data), view.row_stride, view.column_stride,
                   type == ElementType::i8};
  std::vector<uint8_t> by_tap(taps > 1 ? columns * terms : 0);
  if (!by_tap.empty()) {
    StridedCopy(1, {columns, taps, depth}, {terms, depth, 1},
                {view.column_stride, view.row_stride, taps * view.row_stride})
        .run(by_tap.data(), view.data);
    bytes = {by_tap.data(), 1, terms, bytes.is_signed};
  }
  pack_int8_panels(static_cast<const Int8MicroKernel&>(kernel).pack_panel, kernel.tile.columns,
                   measure_b(kernel, terms, 1), static_cast<std::byte*>(packed), bytes, terms, columns);
}

int64_t scratch_bytes(const GemmPlan& plan) {
  return int64_t{sizeof(BlockState)} + gathered_bytes(plan) + plan.block_rows() * int64_t{sizeof(RowTerms)};
}

void prepare_a(const GemmBlock& block) {
  const auto& kernel = block.plan.kernel<Int8MicroKernel>();
  const GemmShape& shape = block.plan.shape();
  const Int8Quantization& given = *block.data.quantization;
  auto* const copy = reinterpret_cast<uint8_t*>(block.scratch + sizeof(BlockState));
  BlockState& state = *new (block.scratch) BlockState{
      .a = copy,
      .a_stride = padded_terms(shape),
      .zero_point = zero_point_of(given.row_zero_points.data, given.a_is_signed, kernel.takes_signed_rows),
      .row_terms = nullptr,
      .row_scales = nullptr,
      .prefetch_step = 0,
      .epilogue = given.epilogue};

  const bool flips = given.a_is_signed != kernel.takes_signed_rows;
  if (shape.terms() > 0 && block.plan.row_layout().is_even && !flips && shape.terms() == state.a_stride) {
    state.a_stride = shape.a_steps[3];
    state.a = static_cast<const uint8_t*>(block.data.a) + block.first_row * state.a_stride;
  } else if (shape.terms() > 0) {
    gather_rows(block, copy, flips, state.zero_point & 0xff);
  }
  state.row_terms =
      describe_rows(block, state, reinterpret_cast<RowTerms*>(copy + gathered_bytes(block.plan)));

  if (given.row_scales.stride) {
    state.row_scales = given.row_scales.data + block.matrix * shape.rows() + block.first_row;
  } else if (given.row_scales.data) {
    state.epilogue.factor *= *given.row_scales.data;
  }
  // The tiles fetch the next panel between them. A lone tile without a list reads in one run, which the
  // hardware follows.
  const int64_t tiles = ceil_div(block.rows, kernel.tile.rows);
  if (tiles > 1 || kernel.list_bytes)
    state.prefetch_step = static_cast<Address>(ceil_div(4 * kernel.tile.columns + kernel.list_bytes, tiles));
}

void multiply(const GemmBlock& block, const GemmPanel& panel) {
  const auto& kernel = block.plan.kernel<Int8MicroKernel>();
  const Int8GemmKernels& loops = *kernel.shared;
  const GemmShape& shape = block.plan.shape();
  const BlockState& state = *reinterpret_cast<const BlockState*>(block.scratch);

  ColumnTerms column_terms;
  loops.describe_columns(column_terms, panel.b, state.epilogue, state.zero_point,
                         block.matrix * shape.columns + panel.column, panel.columns);
  alignas(64) uint32_t sums[(strip_rows + row_unit) * widest_panel];
  Int8PanelGemm gemm{.columns = panel.columns,
                     .quads = padded_terms(shape) / 4,
                     .a_stride = state.a_stride,
                     .panel = panel.b,
                     .start = column_terms.start,
                     .sums = sums,
                     .ahead = reinterpret_cast<Address>(panel.b + block.plan.panel_bytes()),
                     .step = state.prefetch_step};
  Int8Tile tile{.epilogue = &state.epilogue,
                .terms = &column_terms,
                .sums = sums,
                .columns = panel.columns,
                .row_scales = state.row_scales,
                .out_stride = shape.out_steps[3],
                .residual_stride = shape.residual_steps[3]};
  place_tile(tile, block.data, block.first_row * tile.out_stride + panel.column,
             block.first_row * tile.residual_stride + panel.column);
  for (int64_t row = 0; row < block.rows; row += tile.rows) {
    // The last strip takes the remainder as well.
    const int64_t rest = block.rows - row;
    tile.rows = gemm.rows = rest < strip_rows + row_unit ? rest : strip_rows;
    gemm.a = state.a + row * state.a_stride;
    kernel.multiply_panel(gemm);
    if (state.row_terms) loops.subtract_row_terms(sums, column_terms, state.row_terms + row, tile.rows);
    write_tile(kernel.isa, loops, tile);
  }
}

}  // namespace int8_gemm
}  // namespace lissom
