#include "kernels/gemm/float/gemm.h"

#include <algorithm>
#include <new>

#include "base/arithmetic.h"

namespace lissom {
namespace float_gemm {
namespace {

/// Up to this many tiles, widening the weights in the registers of each costs less than storing them once.
constexpr int64_t most_widening_tiles = 2;
/// How many bytes ahead a lone tile prefetches narrow weights.
constexpr Address narrow_prefetch_distance = 4096;
/// The most floats of an array that a block prefetches.
constexpr int64_t longest_lookahead = 64 << 10;

/// The elements that one row of a matrix takes, over all its panels.
int64_t packed_width(int64_t lanes, int64_t panel_width, int64_t columns) {
  const bool ends_in_lone_column = (columns & (panel_width - 1)) == 1;
  return ends_in_lone_column ? columns : (columns + lanes - 1) & -lanes;
}

int64_t packed_width(const TileShape& tile, int64_t columns) {
  return packed_width(tile.lanes, tile.columns, columns);
}

template <class Element>
void pack_panels(void (*pack)(Element*, const MatrixView&, int64_t, int64_t, int64_t), const TileShape& tile,
                 Element* packed, const WeightMatrix& source) {
  const auto& [view, type, depth, columns, taps] = source;
  // Where a panel takes little of each source row, a few rows at a time keep the source in cache for all
  // panels.
  const int64_t step = taps == 1 && view.column_stride == 1 ? 16 : depth;
  for (int64_t row = 0; row < depth * std::min<int64_t>(taps, 1); row += step) {
    for (int64_t column = 0; column < columns; column += tile.columns) {
      const int64_t count = std::min<int64_t>(columns - column, tile.columns);
      MatrixView part = view;
      part.data = static_cast<const char*>(view.data) +
                  int64_t{sizeof(Element)} * (row * view.row_stride + column * view.column_stride);
      pack(packed + column * taps * depth + row * packed_width(tile, count), part, taps,
           std::min(step, depth - row), count);
    }
  }
}

/// The start of a thread's scratch memory. A slice of a panel in f32 follows, and then the tables of rows.
struct alignas(64) BlockState {
  PanelGemm gemm;
  Lookahead lookaheads[max_lookaheads];

  float* slice() { return reinterpret_cast<float*>(this + 1); }
};

int64_t slice_bytes(const GemmPlan& plan) {
  const auto& kernel = plan.kernel<FloatMicroKernel>();
  if (plan.shape().b_is_packed && !kernel.narrow) return 0;
  const int64_t width =
      std::min<int64_t>(round_up(plan.shape().columns, kernel.tile.lanes), kernel.tile.columns);
  return round_up(4 * plan.slice_taps() * plan.slice_depth() * width, 64);
}

/// Once B is in cache, it is the next block's rows that come from afar.
void look_ahead_to_next_block(BlockState& state, const GemmBlock& block) {
  const GemmShape& shape = block.plan.shape();
  const GridVector next = GridRange(shape.grid, block.first_row + block.rows, 0).start();
  const auto add = [&](const void* array, const GridVector& steps, int64_t offset) {
    if (steps[3] <= 0 || steps[3] > longest_lookahead / block.rows) return;
    const auto bytes =
        static_cast<uint32_t>(block.rows * steps[3] / (block.end_panel - block.first_panel) * sizeof(float));
    const Address start = static_cast<Address>(offset_at(next, steps) + offset) * sizeof(float);
    state.lookaheads[state.gemm.lookahead_count++] = {reinterpret_cast<Address>(array) + start, bytes};
  };
  for (const int64_t offset : block.plan.row_layout().leading_offsets)
    add(block.data.a, shape.a_steps, offset);
  add(block.data.out, shape.out_steps, 0);
  if (block.data.residual) add(block.data.residual, shape.residual_steps, 0);
  state.gemm.lookaheads = state.lookaheads;
}

/// Multiplies by a slice whose rows are `width` elements long, packing or widening it first if need be.
void multiply_slice(const GemmBlock& block, PanelGemm& gemm, int64_t width, float* space) {
  const auto& kernel = block.plan.kernel<FloatMicroKernel>();
  const GemmShape& shape = block.plan.shape();
  if (!shape.b_is_packed) {
    if (gemm.depth > 0) {
      const float* corner = static_cast<const float*>(block.data.b) + gemm.first * shape.b_row_stride +
                            gemm.column * shape.b_column_stride;
      kernel.f32().pack(space, {corner, shape.b_row_stride, shape.b_column_stride}, 1, gemm.depth,
                        gemm.columns);
    }
    gemm.panel = space;
  } else if (kernel.narrow) {
    if (width == kernel.tile.columns && gemm.rows <= most_widening_tiles * kernel.tile.rows)
      return kernel.narrow->multiply(gemm);
    if (gemm.rows > tallest_float_tile && gemm.columns > 1) {
      gemm.rows_done = kernel.narrow->multiply_and_widen(gemm, space);
    } else {
      kernel.narrow->widen(space, static_cast<const uint16_t*>(gemm.panel), gemm.taps * gemm.depth * width);
    }
    gemm.panel = space;
  }
  kernel.f32().multiply(gemm);
}

void activate(const GemmBlock& block, const PanelGemm& gemm) {
  const int64_t stride = block.plan.shape().out_steps[3];
  const auto step = static_cast<Address>(stride) * sizeof(float);
  for (int64_t row = 0, end = 1; row < gemm.rows; row = end++) {
    while (end < gemm.rows && gemm.out[end] == gemm.out[end - 1] + step) ++end;
    apply_activation(block.plan.kernel().isa, block.data.epilogue.activation,
                     reinterpret_cast<float*>(gemm.out[row]) + gemm.column, end - row, gemm.columns, stride);
  }
}

int64_t weight_size(const MicroKernel& kernel) { return kernel.weights == WeightFormat::f32 ? 4 : 2; }

}  // namespace

double nanoseconds(const GemmShape& shape) {
  // Reading B costs as much as a dozen rows, and writing a result as much as a dozen terms.
  return static_cast<double>(shape.batch_count() * shape.groups) *
         static_cast<double>(std::max<int64_t>(shape.rows(), 12)) *
         static_cast<double>(round_up(shape.columns, 16)) * (static_cast<double>(shape.terms()) + 12) / 50;
}

int64_t measure_b(const MicroKernel& kernel, int64_t rows, int64_t columns) {
  return checked_multiply(rows, checked_multiply(packed_width(kernel.tile, columns), weight_size(kernel)));
}

void pack_b(const MicroKernel& given, void* packed, const WeightMatrix& source) {
  const auto& kernel = static_cast<const FloatMicroKernel&>(given);
  if (kernel.narrow)
    return pack_panels(kernel.narrow->pack, kernel.tile, static_cast<uint16_t*>(packed), source);
  pack_panels(kernel.f32().pack, kernel.tile, static_cast<float*>(packed), source);
}

int64_t scratch_bytes(const GemmPlan& plan) {
  return int64_t{sizeof(BlockState)} + slice_bytes(plan) +
         plan.block_rows() * (std::ssize(plan.shape().taps) + 4) * int64_t{sizeof(Address)};
}

void prepare_a(const GemmBlock& block) {
  const GemmShape& shape = block.plan.shape();
  const GemmData& data = block.data;
  auto* const out = reinterpret_cast<Address*>(block.scratch + sizeof(BlockState) + slice_bytes(block.plan));
  Address* const residual = data.residual ? out + block.rows : nullptr;
  Address* const a = out + 2 * block.rows;
  const GridRange range(shape.grid, block.first_row, block.rows);
  range.locate(out, static_cast<const float*>(data.out), shape.out_steps);
  if (residual) range.locate(residual, static_cast<const float*>(data.residual), shape.residual_steps);
  range.locate(a, static_cast<const float*>(data.a), shape.a_steps, shape.taps,
               block.plan.row_layout().padding.data());

  BlockState& state = *new (block.scratch) BlockState;
  state.gemm = {.rows = block.rows, .a = a, .out = out, .residual = residual};
  if (block.plan.b_is_resident() && block.first_row > 0) look_ahead_to_next_block(state, block);
}

void multiply(const GemmBlock& block, const GemmPanel& panel) {
  const GemmPlan& plan = block.plan;
  if (plan.shape().multiply_inside) return plan.shape().multiply_inside(block, panel);
  const MicroKernel& kernel = plan.kernel();
  BlockState& state = *reinterpret_cast<BlockState*>(block.scratch);
  PanelGemm gemm = state.gemm;
  gemm.column = panel.column;
  gemm.columns = panel.columns;
  const int64_t taps = std::ssize(plan.shape().taps), width = packed_width(kernel.tile, panel.columns);
  const int64_t first = gemm.first = panel.group * plan.shape().depth, end = first + plan.shape().depth;
  // Several tiles fetch the next slice between them. A lone tile reads B in one straight run, which the
  // hardware follows best by itself, unless the weights are narrow: then too few loads are under way.
  const bool is_lone_tile = gemm.rows <= kernel.tile.rows;
  Lookahead ahead;
  if (panel.b && !gemm.lookaheads && (!is_lone_tile || kernel.weights != WeightFormat::f32)) {
    gemm.lookaheads = &ahead;
    gemm.lookahead_count = 1;
  }
  auto slice = reinterpret_cast<Address>(panel.b);
  for (int64_t tap = 0;;) {
    gemm.taps = std::min(plan.slice_taps(), taps - tap);
    gemm.depth = std::min(plan.slice_depth(), end - gemm.first);
    const bool ends_taps = taps == 0 || gemm.first + gemm.depth == end;
    if (ends_taps && tap + gemm.taps == taps) gemm.epilogue = &block.data.epilogue;
    const auto bytes = static_cast<uint32_t>(gemm.taps * gemm.depth * width * weight_size(kernel));
    gemm.panel = reinterpret_cast<const void*>(slice);
    ahead = {slice + (is_lone_tile ? narrow_prefetch_distance : bytes), bytes};
    slice += bytes;
    gemm.rows_done = 0;
    multiply_slice(block, gemm, width, state.slice());
    if (gemm.epilogue) break;

    gemm.resume = true;
    gemm.first += gemm.depth;
    if (ends_taps) {
      gemm.first = first;
      gemm.a += gemm.taps * gemm.rows;
      tap += gemm.taps;
    }
  }
  for (uint32_t i = 0; i < state.gemm.lookahead_count; ++i)
    state.lookaheads[i].start += state.lookaheads[i].bytes;
  if (!activates_in_registers(block.data.epilogue.activation)) activate(block, gemm);
}

void multiply_inside(const GemmBlock& block, const GemmPanel& panel) {
  const GemmPlan& plan = block.plan;
  const GemmShape& shape = plan.shape();
  const auto& kernel = plan.kernel<FloatMicroKernel>();
  BlockState& state = *reinterpret_cast<BlockState*>(block.scratch);
  // Without taps, a call clears the sums of all rows, or finishes them.
  PanelGemm all = state.gemm;
  all.taps = all.lookahead_count = 0;
  all.column = panel.column;
  all.columns = panel.columns;
  all.panel = panel.b;
  kernel.f32().multiply(all);
  all.resume = true;

  const int64_t taps = std::ssize(shape.taps), width = packed_width(kernel.tile, panel.columns);
  const auto padding = reinterpret_cast<Address>(plan.row_layout().padding.data());
  Address* const a = const_cast<Address*>(all.a) + taps * all.rows;  // the last two tables of the scratch
  Address* const out = a + all.rows;
  Lookahead ahead{reinterpret_cast<Address>(panel.b), 0};
  PanelGemm inside = all;
  inside.taps = inside.lookahead_count = 1;
  inside.lookaheads = &ahead;
  inside.a = a;
  inside.out = out;
  for (int64_t tap = 0; tap < taps; ++tap) {
    int64_t rows = 0;
    for (int64_t row = 0; row < block.rows; ++row) {
      const Address source = all.a[tap * block.rows + row];
      a[rows] = source;
      out[rows] = all.out[row];
      rows += source != padding;
    }
    inside.rows = rows;
    for (int64_t done = 0; done < shape.depth; done += inside.depth) {
      inside.first = panel.group * shape.depth + done;
      inside.depth = std::min(plan.slice_depth(), shape.depth - done);
      inside.panel = reinterpret_cast<const void*>(ahead.start);
      inside.rows_done = 0;
      ahead.bytes = static_cast<uint32_t>(inside.depth * width * weight_size(kernel));
      ahead.start += ahead.bytes;
      if (rows > 0) multiply_slice(block, inside, width, state.slice());
    }
  }
  all.epilogue = &block.data.epilogue;
  kernel.f32().multiply(all);
  if (!activates_in_registers(block.data.epilogue.activation)) activate(block, all);
}

}  // namespace float_gemm

int64_t packed_size(Isa isa, int64_t rows, int64_t columns) {
  const F32GemmKernels& loops = kernels<F32GemmKernels>(isa);
  return checked_multiply(rows, float_gemm::packed_width(loops.lanes, loops.panel_width, columns));
}

void pack_matrix(Isa isa, float* packed, const MatrixView& source, int64_t taps, int64_t depth,
                 int64_t columns) {
  const F32GemmKernels& loops = kernels<F32GemmKernels>(isa);
  float_gemm::pack_panels(loops.pack, {loops.tile_rows, loops.panel_width, loops.lanes}, packed,
                          {source, ElementType::f32, depth, columns, taps});
}

MicroKernels narrow_microkernels(ElementType type) {
  return type == ElementType::f16 ? MicroKernels::of<WeightFormat::f16>()
                                  : MicroKernels::of<WeightFormat::bf16>();
}

}  // namespace lissom
