#include "kernels/winograd/winograd.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

constexpr int64_t filter_side = 3, filter_taps = filter_side * filter_side;
constexpr int64_t line_floats = 16;  // in a cache line

/// The floats of transformed tiles that one block may hold, so that they stay in the second-level cache.
constexpr int64_t block_size = 64 << 10;

/// Lists the pixels of a square that lies inside its image, in row-major order.
template <int side, class Float>
void locate(Float** table, Float* corner, ImageStrides strides) {
  for (int y = 0; y < side; ++y) {
#pragma GCC unroll 8
    for (int x = 0; x < side; ++x) *table++ = corner + strides.at(0, y, x);
  }
}

}  // namespace

int64_t winograd_point_stride(int64_t floats) { return (ceil_div(floats, line_floats) | 1) * line_floats; }

bool winograd_pays(int64_t inputs, int64_t outputs, int64_t pixels) {
  // In multiply-adds: transforming a channel of a tile costs 300, and fetching a weight 10.
  const auto pairs = static_cast<double>(inputs) * static_cast<double>(outputs);
  const double tiles = static_cast<double>(pixels) / (winograd_outputs * winograd_outputs);
  const double direct = static_cast<double>(pixels) * filter_taps * pairs;
  const double transformed =
      tiles * 300 * static_cast<double>(inputs + outputs) + (tiles + 10) * winograd_points * pairs;
  return transformed < 0.7 * direct;
}

int64_t winograd_packed_size(Isa isa, int64_t inputs, int64_t outputs) {
  return WinogradFilters::points_offset(inputs) +
         packed_size(isa, checked_multiply(winograd_points, inputs), outputs);
}

/// The points are, for each panel of outputs, one panel [inputs][outputs] for each point.
std::vector<LostTap> pack_winograd(Isa isa, float* packed, const void* weights, int64_t inputs,
                                   int64_t outputs) {
  const auto transform = [&](float* points, const float* taps, int64_t size) {
    kernels<WinogradKernels>(isa).transform_filters(points, size, taps, size);
    return points + winograd_points * size;
  };
  return WinogradFilters::pack(isa, packed, weights, inputs, outputs, filter_taps, transform);
}

int64_t WinogradShape::tiles_across() const { return ceil_div(width, winograd_outputs); }
int64_t WinogradShape::tiles_down() const { return ceil_div(height, winograd_outputs); }

double WinogradShape::flops() const {
  return 2.0 * static_cast<double>(taps) * static_cast<double>(batch * height * width * outputs) *
         static_cast<double>(inputs);
}

double WinogradShape::nanoseconds() const { return flops() / 250; }

Winograd::Winograd(Isa isa, const WinogradShape& shape, const LostTap* lost_taps, int threads)
    : isa_(isa),
      panels_(&kernels<F32GemmKernels>(isa)),
      transforms_(&kernels<WinogradKernels>(isa)),
      shape_(shape),
      fallback_(isa, shape, filter_side, lost_taps),
      input_width_(round_up(shape.inputs, panels_->lanes)),
      sum_width_(std::min<int64_t>(round_up(shape.outputs, panels_->lanes), panels_->panel_width)) {
  // Each block fetches all the weights, so it has enough tiles to pay for that even if they spill.
  const int64_t fitting = block_size / (winograd_points * (input_width_ + sum_width_));
  const int64_t wanted = std::clamp<int64_t>(fitting / 24 * 24, 24, 48);
  blocks_ = std::max<int64_t>((shape.tiles() + wanted / 2) / wanted, 1);
  const int64_t panel_count = ceil_div(shape.outputs, panels_->panel_width);
  if (blocks_ < 4 * threads && blocks_ % threads != 0) {
    if (panel_count >= threads) {
      panel_groups_ = threads;
    } else {
      blocks_ = std::min(round_up(blocks_, threads), shape.tiles());
    }
  }
  block_tiles_ = ceil_div(shape.tiles(), blocks_);
  input_stride_ = winograd_point_stride(block_tiles_ * input_width_);
  sum_stride_ = winograd_point_stride(block_tiles_ * sum_width_);
}

/// The method and then its fallback work in these. The list of the fallback's tiles follows them.
int64_t Winograd::working_bytes() const {
  return std::max(winograd_points * (input_stride_ + sum_stride_) * int64_t{sizeof(float)} +
                      round_up(2 * block_tiles_ * int64_t{sizeof(Address)}, 64),
                  fallback_.scratch_bytes());
}

int64_t Winograd::scratch_bytes() const {
  return working_bytes() + round_up(block_tiles_ * int64_t{sizeof(OutputTile)}, 64);
}

void Winograd::run(const WinogradData& data, int64_t begin, int64_t end, std::byte* scratch) const {
  for (int64_t task = begin; task < end; ++task) run_block(data, task % blocks_, task / blocks_, scratch);
}

Winograd::Corner Winograd::corner_of(int64_t tile) const {
  const int64_t line = tile / shape_.tiles_across();
  return {line / shape_.tiles_down(), line % shape_.tiles_down() * winograd_outputs,
          tile % shape_.tiles_across() * winograd_outputs};
}

void Winograd::advance(Corner& corner) const {
  corner.x += winograd_outputs;
  if (corner.x >= shape_.width) corner = {corner.n, corner.y + winograd_outputs, 0};
  if (corner.y >= shape_.height) corner = {corner.n + 1, 0, 0};
}

void Winograd::run_block(const WinogradData& data, int64_t block, int64_t panel_group,
                         std::byte* scratch) const {
  const int64_t first_tile = block * shape_.tiles() / blocks_;
  const int64_t tiles = (block + 1) * shape_.tiles() / blocks_ - first_tile;
  auto* const inputs = reinterpret_cast<float*>(scratch);
  float* const sums = inputs + winograd_points * input_stride_;
  auto* const input_rows = reinterpret_cast<Address*>(sums + winograd_points * sum_stride_);
  Address* const sum_rows = input_rows + tiles;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    input_rows[tile] = reinterpret_cast<Address>(inputs + tile * input_width_);
    sum_rows[tile] = reinterpret_cast<Address>(sums + tile * sum_width_);
  }
  auto* const uneven = reinterpret_cast<OutputTile*>(scratch + working_bytes());
  const size_t uneven_count = transform_inputs(data, corner_of(first_tile), tiles, inputs, uneven);

  const int64_t width = panels_->panel_width, panel_count = ceil_div(shape_.outputs, width);
  const auto points_of = [&](int64_t column) {
    return data.b + WinogradFilters::points_offset(shape_.inputs) + winograd_points * shape_.inputs * column;
  };
  const int64_t begin = panel_group * panel_count / panel_groups_ * width;
  const int64_t end = std::min(shape_.outputs, (panel_group + 1) * panel_count / panel_groups_ * width);
  for (int64_t column = begin; column < end && std::cmp_less(uneven_count, tiles); column += width) {
    const int64_t columns = std::min(end - column, width), size = packed_size(isa_, shape_.inputs, columns);
    Lookahead next{.bytes = static_cast<uint32_t>(size * sizeof(float))};
    PanelGemm gemm{.rows = tiles,
                   .columns = columns,
                   .depth = shape_.inputs,
                   .a = input_rows,
                   .out = sum_rows,
                   .lookaheads = &next,
                   .lookahead_count = 1};
    for (int point = 0; point < winograd_points; ++point) {
      const float* const panel = points_of(column) + point * size;
      gemm.panel = panel;
      next.start = reinterpret_cast<Address>(panel + size);
      panels_->multiply(gemm);
      gemm.first += input_stride_;
      gemm.column += sum_stride_;
    }
    transform_outputs(data, corner_of(first_tile), tiles, sums, column, columns);
  }
  if (uneven_count == 0) return;
  const auto restore = [&](float* taps, int64_t column, int64_t size) {
    transforms_->restore_filters(taps, points_of(column), size);
  };
  fallback_.run(data, {uneven, uneven_count}, begin, end, restore, scratch);
}

size_t Winograd::transform_inputs(const WinogradData& data, Corner corner, int64_t tiles, float* points,
                                  OutputTile* uneven) const {
  const float* gains = WinogradFilters(data.b).gains();
  size_t count = 0;
  for (int64_t tile = 0; tile < tiles; ++tile, advance(corner)) {
    const float* pixels[winograd_points];
    const int64_t top = corner.y - shape_.pad_top, left = corner.x - shape_.pad_left;
    if (top >= 0 && top + winograd_inputs <= shape_.input_height && left >= 0 &&
        left + winograd_inputs <= shape_.input_width) {
      locate<winograd_inputs>(pixels, data.a + shape_.input_strides.at(corner.n, top, left),
                              shape_.input_strides);
    } else {
      const float** next = pixels;
      for (int64_t y = top; y < top + winograd_inputs; ++y) {
        for (int64_t x = left; x < left + winograd_inputs; ++x) {
          const bool inside = y >= 0 && y < shape_.input_height && x >= 0 && x < shape_.input_width;
          *next++ = inside ? data.a + shape_.input_strides.at(corner.n, y, x) : fallback_.zeros();
        }
      }
    }
    const TileLevels levels = transforms_->transform_input(points + tile * input_width_, input_stride_,
                                                           pixels, gains, shape_.inputs);
    if (WinogradFallback::is_even(levels)) continue;
    uneven[count] = {corner.n, corner.y, corner.x,
                     std::min<int64_t>(shape_.height - corner.y, winograd_outputs),
                     std::min<int64_t>(shape_.width - corner.x, winograd_outputs)};
    if (fallback_.is_needed(data, uneven[count], levels.peak)) ++count;
  }
  return count;
}

void Winograd::transform_outputs(const WinogradData& data, Corner corner, int64_t tiles, const float* points,
                                 int64_t column, int64_t columns) const {
  WinogradTarget target{.has_residual = data.residual != nullptr};
  int64_t strip_start = corner.x;  // of the tiles side by side whose activation is still due
  for (int64_t tile = 0; tile < tiles; ++tile, advance(corner)) {
    const int64_t height = std::min<int64_t>(shape_.height - corner.y, winograd_outputs);
    const int64_t width = std::min<int64_t>(shape_.width - corner.x, winograd_outputs);
    const auto locate_in = [&](auto** table, auto* image, const ImageStrides& strides) {
      auto* const first = image + strides.at(corner.n, corner.y, corner.x);
      if (height == winograd_outputs && width == winograd_outputs)
        return locate<winograd_outputs>(table, first, strides);
      for (int64_t y = 0; y < winograd_outputs; ++y) {
        for (int64_t x = 0; x < winograd_outputs; ++x)
          *table++ = y < height && x < width ? first + strides.at(0, y, x) : nullptr;
      }
    };
    locate_in(target.out, data.out, shape_.out_strides);
    if (data.residual) locate_in(target.residual, data.residual, shape_.residual_strides);
    transforms_->transform_output(target, column, points + tile * sum_width_, sum_stride_, columns,
                                  data.epilogue);

    const bool ends_strip = tile + 1 == tiles || corner.x + width == shape_.width;
    if (!ends_strip || activates_in_registers(data.epilogue.activation)) continue;
    for (int64_t y = corner.y; y < corner.y + height; ++y) {
      apply_activation(isa_, data.epilogue.activation,
                       data.out + shape_.out_strides.at(corner.n, y, strip_start) + column,
                       corner.x + width - strip_start, columns, shape_.out_strides.pixel);
    }
    strip_start = 0;
  }
}

}  // namespace lissom
