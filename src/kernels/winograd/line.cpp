#include "kernels/winograd/line.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/simd/dispatch.h"

namespace lissom {

LineFilter::LineFilter(int64_t input_count, int64_t output_count, int64_t tap_count, int64_t phase_count)
    : inputs(input_count), outputs(output_count), taps(tap_count), phases(phase_count) {
  const int64_t phase_taps = ceil_div(taps, phases);
  step = phase_taps <= line_tile_taps(6) ? 6 : 4;
  groups = std::max<int64_t>(ceil_div(phase_taps - 1, step), 1);
  points = line_tile_points - (phase_taps - (groups - 1) * step < line_tile_taps(step));
}

bool LineFilter::pays(int64_t length) const {
  // In multiply-adds: transforming a channel of a tile costs 60, and fetching a weight 10.
  const auto tiles = static_cast<double>(ceil_div(length, step));
  const double direct = static_cast<double>(length) * static_cast<double>(taps * inputs * outputs);
  const double transformed = tiles * 60 * static_cast<double>(phases * inputs + outputs) +
                             (tiles + 10) * static_cast<double>(points * depth() * outputs);
  return transformed < 0.85 * direct;
}

LineFilter::Part LineFilter::part(int64_t index) const {
  const int64_t group = index / phases, first_tap = std::min(group * step * phases + index % phases, taps);
  const int64_t remaining = ceil_div(taps - first_tap, phases);
  return {first_tap, group + 1 < groups ? std::min(step, remaining) : remaining};
}

int64_t winograd_line_packed_size(Isa isa, const LineFilter& filter) {
  return WinogradFilters::points_offset(filter.inputs) +
         packed_size(isa, checked_multiply(filter.points, filter.depth()), filter.outputs);
}

/// The points are, for each panel of outputs, one panel [groups * phases * inputs][outputs] for each point.
std::vector<LostTap> pack_winograd_line(Isa isa, float* packed, const void* weights, const LineFilter& line) {
  const int64_t parts = line.groups * line.phases;
  const auto transform = [&](float* points, const float* taps, int64_t size) {
    for (int64_t i = 0; i < parts; ++i) {
      const LineFilter::Part part = line.part(i);
      kernels<WinogradLineKernels>(isa).transform_filters(points + i * size, parts * size, line.points,
                                                          taps + part.first_tap * size, line.phases * size,
                                                          part.taps, line.step, size);
    }
    return points + line.points * parts * size;
  };
  return WinogradFilters::pack(isa, packed, weights, line.inputs, line.outputs, line.taps, transform);
}

WinogradLine::WinogradLine(Isa isa, const WinogradShape& shape, const LostTap* lost_taps, int threads)
    : isa_(isa),
      panels_(&kernels<F32GemmKernels>(isa)),
      transforms_(&kernels<WinogradLineKernels>(isa)),
      shape_(shape),
      fallback_(isa, shape, 1, lost_taps),
      filter_(shape.inputs, shape.outputs, shape.taps, shape.stride),
      spans_(ceil_div(shape.width, filter_.step * shape.dilation)),
      input_width_(round_up(shape.inputs, panels_->lanes)),
      sum_width_(std::min<int64_t>(round_up(shape.outputs, panels_->lanes), panels_->panel_width)) {
  // Each block transforms the spans that its later groups reach too, so it must be several times as long.
  const int64_t wanted_spans = std::max(48 / shape.dilation, 4 * filter_.groups);
  blocks_ = ceil_div(spans_, wanted_spans);
  if (task_count() < 4 * threads) blocks_ = std::min(round_up(blocks_, threads), spans_);
  block_tiles_ = ceil_div(spans_, blocks_) * shape.dilation;
  input_stride_ = winograd_point_stride((block_tiles_ + (filter_.groups - 1) * shape.dilation) *
                                        filter_.phases * input_width_);
  sum_stride_ = winograd_point_stride(block_tiles_ * sum_width_);
}

/// The method and then its fallback work in these. The list of the fallback's tiles follows them, and then
/// the levels of the input's tiles.
int64_t WinogradLine::working_bytes() const {
  return std::max(
      line_tile_points * (input_stride_ + sum_stride_) * int64_t{sizeof(float)} +
          round_up((filter_.groups * filter_.phases + 1) * block_tiles_ * int64_t{sizeof(Address)}, 64),
      fallback_.scratch_bytes());
}

int64_t WinogradLine::scratch_bytes() const {
  const int64_t input_tiles = (block_tiles_ + (filter_.groups - 1) * shape_.dilation) * filter_.phases;
  return working_bytes() +
         round_up(block_tiles_ * int64_t{sizeof(OutputTile)} + input_tiles * int64_t{sizeof(TileLevels)}, 64);
}

void WinogradLine::run(const WinogradData& data, int64_t begin, int64_t end, std::byte* scratch) const {
  for (int64_t task = begin; task < end; ++task) {
    const int64_t block = task % blocks_, y = task / blocks_ % shape_.height,
                  n = task / blocks_ / shape_.height;
    WinogradData line = data;
    line.a += shape_.input_strides.at(n, y, 0);
    line.out += shape_.out_strides.at(n, y, 0);
    if (line.residual) line.residual += shape_.residual_strides.at(n, y, 0);
    const int64_t first_span = block * spans_ / blocks_;
    run_block(line, first_span, (block + 1) * spans_ / blocks_ - first_span, scratch);
  }
}

void WinogradLine::run_block(const WinogradData& line, int64_t first_span, int64_t spans,
                             std::byte* scratch) const {
  const int64_t tiles = spans * shape_.dilation;
  auto* const inputs = reinterpret_cast<float*>(scratch);
  float* const sums = inputs + line_tile_points * input_stride_;
  auto* const sum_rows = reinterpret_cast<Address*>(sums + line_tile_points * sum_stride_);
  Address* const input_rows = sum_rows + tiles;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    sum_rows[tile] = reinterpret_cast<Address>(sums + tile * sum_width_);
    Address* row = input_rows + tile;
    for (int64_t group = 0; group < filter_.groups; ++group) {
      const float* reached = inputs + (tile + group * shape_.dilation) * filter_.phases * input_width_;
      for (int64_t phase = 0; phase < filter_.phases; ++phase, row += tiles)
        *row = reinterpret_cast<Address>(reached + phase * input_width_);
    }
  }
  auto* const uneven = reinterpret_cast<OutputTile*>(scratch + working_bytes());
  auto* const levels = reinterpret_cast<TileLevels*>(uneven + block_tiles_);
  transform_inputs(line, first_span, spans + filter_.groups - 1, inputs, levels);
  const size_t uneven_count = find_uneven(line, first_span, spans, levels, uneven);

  // While it multiplies, it fetches the pixels that this block writes and those that the next reads.
  const int64_t first_x = first_span * filter_.step * shape_.dilation, pixels = tiles * filter_.step;
  const int64_t calls = filter_.points * ceil_div(shape_.outputs, panels_->panel_width);
  Lookahead lookaheads[max_lookaheads] = {};
  uint32_t lookahead_count = 1;  // the first is for the weights
  const auto fetch = [&](const float* array, int64_t x, int64_t stride) {
    if (!array || stride <= 0 || stride > 2 * (filter_.phases * shape_.inputs + shape_.outputs)) return;
    lookaheads[lookahead_count++] = {
        reinterpret_cast<Address>(array) + static_cast<Address>(x * stride) * sizeof(float),
        static_cast<uint32_t>(pixels * stride / calls * sizeof(float))};
  };
  fetch(line.a,
        first_x + pixels + filter_.groups * filter_.step * shape_.dilation - shape_.pad_left / filter_.phases,
        filter_.phases * shape_.input_strides.pixel);
  fetch(line.out, first_x, shape_.out_strides.pixel);
  fetch(line.residual, first_x, shape_.residual_strides.pixel);

  const float* const points = line.b + WinogradFilters::points_offset(shape_.inputs);
  const float* panel = points;
  for (int64_t column = 0; column < shape_.outputs && std::cmp_less(uneven_count, tiles);
       column += panels_->panel_width) {
    const int64_t columns = std::min<int64_t>(shape_.outputs - column, panels_->panel_width);
    const int64_t size = packed_size(isa_, filter_.depth(), columns);
    for (int point = 0; point < filter_.points; ++point, panel += size) {
      lookaheads[0] = {reinterpret_cast<Address>(panel + size), static_cast<uint32_t>(size * sizeof(float))};
      panels_->multiply({.rows = tiles,
                         .columns = columns,
                         .taps = filter_.groups * filter_.phases,
                         .depth = shape_.inputs,
                         .a = input_rows,
                         .first = point * input_stride_,
                         .panel = panel,
                         .out = sum_rows,
                         .column = point * sum_stride_,
                         .lookaheads = lookaheads,
                         .lookahead_count = lookahead_count});
      for (uint32_t i = 1; i < lookahead_count; ++i) lookaheads[i].start += lookaheads[i].bytes;
    }
    transform_outputs(line, first_span, spans, sums, column, columns);
    apply_activation(isa_, line.epilogue.activation, line.out + first_x * shape_.out_strides.pixel + column,
                     std::min(pixels, shape_.width - first_x), columns, shape_.out_strides.pixel);
  }
  if (uneven_count == 0) return;
  const auto restore = [&](float* taps, int64_t column, int64_t size) {
    const int64_t parts = filter_.groups * filter_.phases;
    for (int64_t i = 0; i < parts; ++i) {
      const LineFilter::Part part = filter_.part(i);
      transforms_->restore_filters(points + filter_.points * filter_.depth() * column + i * size,
                                   parts * size, filter_.points, taps + part.first_tap * size,
                                   filter_.phases * size, part.taps, size);
    }
  };
  fallback_.run(line, {uneven, uneven_count}, 0, shape_.outputs, restore, scratch);
}

size_t WinogradLine::find_uneven(const WinogradData& line, int64_t first_span, int64_t spans,
                                 const TileLevels* levels, OutputTile* uneven) const {
  const int64_t dilation = shape_.dilation, phases = filter_.phases;
  size_t count = 0;
  for (int64_t tile = 0; tile < spans * dilation; ++tile, levels += phases) {
    TileLevels all{0, filter_.taps > phases ? levels->floor : 0};
    for (int64_t group = 0; group < filter_.groups; ++group) {
      for (int64_t phase = 0; phase < phases; ++phase)
        all.peak = std::max(all.peak, levels[group * dilation * phases + phase].peak);
    }
    if (WinogradFallback::is_even(all)) continue;
    const int64_t x = (first_span + tile / dilation) * filter_.step * dilation + tile % dilation;
    if (x >= shape_.width) continue;
    uneven[count] = {0, 0, x, 1, std::min(ceil_div(shape_.width - x, dilation), filter_.step)};
    if (fallback_.is_needed(line, uneven[count], all.peak)) ++count;
  }
  return count;
}

void WinogradLine::transform_inputs(const WinogradData& line, int64_t first_span, int64_t spans,
                                    float* points, TileLevels* levels) const {
  const float* gains = WinogradFilters(line.b).gains();
  const int64_t spacing = shape_.dilation * shape_.stride;
  for (int64_t span = first_span; span < first_span + spans; ++span) {
    for (int64_t phase = 0; phase < spacing; ++phase, points += input_width_) {
      const float* pixels[line_tile_points];
      int64_t x = span * filter_.step * spacing + phase - shape_.pad_left;
      for (const float*& pixel : pixels) {
        pixel =
            x >= 0 && x < shape_.input_width ? line.a + x * shape_.input_strides.pixel : fallback_.zeros();
        x += spacing;
      }
      *levels++ =
          transforms_->transform_input(points, input_stride_, filter_.points, pixels, gains, shape_.inputs);
    }
  }
}

void WinogradLine::transform_outputs(const WinogradData& line, int64_t first_span, int64_t spans,
                                     const float* points, int64_t column, int64_t columns) const {
  WinogradTarget target{.has_residual = line.residual != nullptr};
  const int64_t step = filter_.step, dilation = shape_.dilation, width = shape_.width;
  for (int64_t span = first_span; span < first_span + spans; ++span) {
    for (int64_t phase = 0; phase < dilation; ++phase, points += sum_width_) {
      const auto locate_in = [&](auto** table, auto* row, int64_t stride) {
        for (int64_t i = 0, x = span * step * dilation + phase; i < step; ++i, x += dilation)
          table[i] = x < width ? row + x * stride : nullptr;
      };
      locate_in(target.out, line.out, shape_.out_strides.pixel);
      if (line.residual) locate_in(target.residual, line.residual, shape_.residual_strides.pixel);
      transforms_->transform_output(target, column, points, sum_stride_, filter_.points, filter_.step,
                                    columns, line.epilogue);
    }
  }
}

}  // namespace lissom
