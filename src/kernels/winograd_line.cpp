#include "kernels/winograd_line.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/dispatch.h"
#include "kernels/flush_subnormals.h"

namespace lissom {
namespace {

constexpr int64_t step = winograd_outputs;

int64_t groups_of(int64_t taps) { return std::max<int64_t>(ceil_div(taps - 1, step), 1); }

}  // namespace

bool winograd_line_pays(int64_t inputs, int64_t outputs, int64_t taps, int64_t length) {
  // In multiply-adds: transforming a channel of a tile costs 40, and fetching a weight 10.
  const auto pairs = static_cast<double>(inputs) * static_cast<double>(outputs);
  const double tiles = static_cast<double>(length) / step;
  const double direct = static_cast<double>(length) * static_cast<double>(taps) * pairs;
  const double transformed = tiles * 40 * static_cast<double>(inputs + outputs) +
                             (tiles + 10) * line_tile_points * static_cast<double>(groups_of(taps)) * pairs;
  return taps > 3 && transformed < 0.75 * direct;
}

int64_t winograd_line_packed_size(Isa isa, int64_t inputs, int64_t outputs, int64_t taps) {
  return packed_size(isa, checked_multiply(line_tile_points * groups_of(taps), inputs), outputs);
}

/// The result is, for each panel of outputs, one panel [groups * inputs][outputs] for each point.
void pack_winograd_line(Isa isa, float* packed, const void* weights, int64_t inputs, int64_t outputs,
                        int64_t taps) {
  const PanelKernels& panels = kernels<PanelKernels>(isa);
  const int64_t filter = taps * inputs, groups = groups_of(taps);
  std::vector<float> direct(packed_size(isa, filter, std::min<int64_t>(outputs, panels.panel_width)));
  for (int64_t column = 0; column < outputs; column += panels.panel_width) {
    const int64_t columns = std::min<int64_t>(outputs - column, panels.panel_width);
    const int64_t size = packed_size(isa, inputs, columns);
    panels.pack(direct.data(), {static_cast<const char*>(weights) + 4 * column * filter, 1, filter}, taps,
                inputs, columns);
    for (int64_t group = 0; group < groups; ++group) {
      kernels<WinogradLineKernels>(isa).transform_filters(
          packed + group * size, groups * size, direct.data() + group * step * size,
          group + 1 < groups ? step : taps - group * step, size);
    }
    packed += line_tile_points * groups * size;
  }
}

WinogradLine::WinogradLine(Isa isa, const WinogradShape& shape, int threads)
    : isa_(isa),
      panels_(&kernels<PanelKernels>(isa)),
      transforms_(&kernels<WinogradLineKernels>(isa)),
      shape_(shape),
      zeros_(shape.inputs),
      groups_(groups_of(shape.taps)),
      spans_(ceil_div(shape.width, step * shape.dilation)),
      input_width_(round_up(shape.inputs, panels_->lanes)),
      sum_width_(std::min<int64_t>(round_up(shape.outputs, panels_->lanes), panels_->panel_width)) {
  // Each block transforms the spans that its later groups reach too, so it must be several times as long.
  const int64_t wanted_spans = std::max(48 / shape.dilation, 4 * groups_);
  blocks_ = ceil_div(spans_, wanted_spans);
  if (task_count() < 4 * threads) blocks_ = std::min(round_up(blocks_, threads), spans_);
  block_tiles_ = ceil_div(spans_, blocks_) * shape.dilation;
  input_stride_ = winograd_point_stride((block_tiles_ + (groups_ - 1) * shape.dilation) * input_width_);
  sum_stride_ = winograd_point_stride(block_tiles_ * sum_width_);
}

int64_t WinogradLine::scratch_bytes() const {
  return line_tile_points * (input_stride_ + sum_stride_) * int64_t{sizeof(float)} +
         round_up((groups_ + 1) * block_tiles_ * int64_t{sizeof(Address)}, 64);
}

void WinogradLine::run(const ProductData& data, int64_t begin, int64_t end, std::byte* scratch) const {
  const FlushSubnormals flush;
  for (int64_t task = begin; task < end; ++task) {
    const int64_t block = task % blocks_, y = task / blocks_ % shape_.height,
                  n = task / blocks_ / shape_.height;
    ProductData line = data;
    line.a += shape_.input_strides.at(n, y, 0);
    line.out += shape_.out_strides.at(n, y, 0);
    if (line.residual) line.residual += shape_.residual_strides.at(n, y, 0);
    const int64_t first_span = block * spans_ / blocks_;
    run_block(line, first_span, (block + 1) * spans_ / blocks_ - first_span, scratch);
  }
}

void WinogradLine::run_block(const ProductData& line, int64_t first_span, int64_t spans,
                             std::byte* scratch) const {
  const int64_t tiles = spans * shape_.dilation;
  auto* const inputs = reinterpret_cast<float*>(scratch);
  float* const sums = inputs + line_tile_points * input_stride_;
  auto* const sum_rows = reinterpret_cast<Address*>(sums + line_tile_points * sum_stride_);
  Address* const input_rows = sum_rows + tiles;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    sum_rows[tile] = reinterpret_cast<Address>(sums + tile * sum_width_);
    for (int64_t group = 0; group < groups_; ++group) {
      input_rows[group * tiles + tile] =
          reinterpret_cast<Address>(inputs + (tile + group * shape_.dilation) * input_width_);
    }
  }
  transform_inputs(line, first_span, spans + groups_ - 1, inputs);

  // While it multiplies, it fetches the pixels that this block writes and those that the next reads.
  const int64_t first_x = first_span * step * shape_.dilation, pixels = tiles * step;
  const int64_t calls = line_tile_points * ceil_div(shape_.outputs, panels_->panel_width);
  Lookahead lookaheads[max_lookaheads] = {};
  uint32_t lookahead_count = 1;  // the first is for the weights
  const auto fetch = [&](const float* array, int64_t x, int64_t stride) {
    if (!array || stride <= 0 || stride > 2 * (shape_.inputs + shape_.outputs)) return;
    lookaheads[lookahead_count++] = {
        reinterpret_cast<Address>(array) + static_cast<Address>(x * stride) * sizeof(float),
        static_cast<uint32_t>(pixels * stride / calls * sizeof(float))};
  };
  fetch(line.a, first_x + pixels + groups_ * step * shape_.dilation - shape_.pad_left,
        shape_.input_strides.pixel);
  fetch(line.out, first_x, shape_.out_strides.pixel);
  fetch(line.residual, first_x, shape_.residual_strides.pixel);

  const float* panel = line.b;
  for (int64_t column = 0; column < shape_.outputs; column += panels_->panel_width) {
    const int64_t columns = std::min<int64_t>(shape_.outputs - column, panels_->panel_width);
    const int64_t size = packed_size(isa_, groups_ * shape_.inputs, columns);
    for (int point = 0; point < line_tile_points; ++point, panel += size) {
      lookaheads[0] = {reinterpret_cast<Address>(panel + size), static_cast<uint32_t>(size * sizeof(float))};
      panels_->multiply({.rows = tiles,
                         .columns = columns,
                         .taps = groups_,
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
    finish_activation(isa_, line.epilogue.activation, line.out + first_x * shape_.out_strides.pixel + column,
                      std::min(pixels, shape_.width - first_x), columns, shape_.out_strides.pixel);
  }
}

void WinogradLine::transform_inputs(const ProductData& line, int64_t first_span, int64_t spans,
                                    float* points) const {
  for (int64_t span = first_span; span < first_span + spans; ++span) {
    for (int64_t phase = 0; phase < shape_.dilation; ++phase, points += input_width_) {
      const float* pixels[line_tile_points];
      int64_t x = span * step * shape_.dilation + phase - shape_.pad_left;
      for (const float*& pixel : pixels) {
        pixel = x >= 0 && x < shape_.input_width ? line.a + x * shape_.input_strides.pixel : zeros_.data();
        x += shape_.dilation;
      }
      transforms_->transform_input(points, input_stride_, pixels, shape_.inputs);
    }
  }
}

void WinogradLine::transform_outputs(const ProductData& line, int64_t first_span, int64_t spans,
                                     const float* points, int64_t column, int64_t columns) const {
  WinogradTarget target{};
  for (int64_t span = first_span; span < first_span + spans; ++span) {
    for (int64_t phase = 0; phase < shape_.dilation; ++phase, points += sum_width_) {
      for (int64_t i = 0; i < step; ++i) {
        const int64_t x = (span * step + i) * shape_.dilation + phase;
        const bool inside = x < shape_.width;
        target.out[i] = inside ? line.out + x * shape_.out_strides.pixel : nullptr;
        target.residual[i] =
            inside && line.residual ? line.residual + x * shape_.residual_strides.pixel : nullptr;
      }
      transforms_->transform_output(target, column, points, sum_stride_, columns, line.epilogue);
    }
  }
}

}  // namespace lissom
