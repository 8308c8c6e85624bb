#include "kernels/winograd/fallback.h"

#include <algorithm>

#include "kernels/simd/dispatch.h"
#include "kernels/winograd/tile.h"

namespace lissom {

WinogradFallback::WinogradFallback(Isa isa, const WinogradShape& shape, int64_t filter_rows,
                                   const LostTap* lost_taps)
    : isa_(isa),
      shape_(shape),
      filter_rows_(filter_rows),
      filter_columns_(shape.taps / filter_rows),
      lost_taps_(lost_taps),
      zeros_(shape.inputs) {}

const float* WinogradFallback::input_at(const WinogradData& data, const OutputTile& tile, int64_t row,
                                        int64_t column) const {
  const int64_t y = tile.y + row - shape_.pad_top;
  const int64_t x = tile.x * shape_.stride + column * shape_.dilation - shape_.pad_left;
  const bool inside = y >= 0 && y < shape_.input_height && x >= 0 && x < shape_.input_width;
  return inside ? data.a + shape_.input_strides.at(tile.n, y, x) : zeros();
}

bool WinogradFallback::is_needed(const WinogradData& data, const OutputTile& tile, Level peak) const {
  if (peak > highest_level) return true;
  const auto of_pixel = kernels<WinogradLevelKernels>(isa_).of_pixel;
  const auto level_at = [&](int64_t row, int64_t column) {
    const float* pixel = input_at(data, tile, row, column);
    return pixel == zeros() ? 0 : of_pixel(pixel, WinogradFilters(data.b).gains(), shape_.inputs);
  };
  for (int64_t row = 0; row < tile.rows - 1 + filter_rows_; ++row) {
    for (int64_t column = 0; column < (tile.columns - 1) * shape_.stride + filter_columns_; ++column) {
      const Level level = level_at(row, column);
      if (level > 0 && level < peak - range) return true;
    }
  }
  const auto is_silent = [&](int64_t y, int64_t x) {
    for (int64_t row = y; row < y + filter_rows_; ++row) {
      for (int64_t column = x; column < x + filter_columns_; ++column) {
        if (level_at(row, column) > 0) return false;
      }
    }
    return true;
  };
  for (int64_t y = 0; y < tile.rows; ++y) {
    for (int64_t x = 0; x < tile.columns; ++x) {
      if (is_silent(y, x * shape_.stride)) return peak > 0;
    }
  }
  return false;
}

int64_t WinogradFallback::panel_bytes() const {
  const int64_t columns = std::min<int64_t>(shape_.outputs, kernels<F32GemmKernels>(isa_).panel_width);
  return round_up(packed_size(isa_, shape_.taps * shape_.inputs, columns) * int64_t{sizeof(float)}, 64);
}

int64_t WinogradFallback::scratch_bytes() const {
  return panel_bytes() + (shape_.taps + 2) * winograd_outputs * winograd_outputs * int64_t{sizeof(Address)};
}

void WinogradFallback::run(const WinogradData& data, std::span<const OutputTile> tiles, int64_t begin,
                           int64_t end, FunctionRef<void(float*, int64_t, int64_t)> restore,
                           std::byte* scratch) const {
  auto* const taps = reinterpret_cast<float*>(scratch);
  auto* const table = reinterpret_cast<Address*>(scratch + panel_bytes());
  const std::span<const LostTap> lost(lost_taps_, WinogradFilters(data.b).lost_tap_count());
  const int64_t width = kernels<F32GemmKernels>(isa_).panel_width;
  for (int64_t column = begin; column < end; column += width) {
    const int64_t columns = std::min(end - column, width), size = packed_size(isa_, shape_.inputs, columns);
    restore(taps, column, size);
    kernels<WinogradLevelKernels>(isa_).clear_small_taps(taps, shape_.taps, size);
    const int64_t first = column * shape_.taps * shape_.inputs;
    auto tap = std::ranges::partition_point(lost, [&](const LostTap& each) { return each.index < first; });
    for (; tap != lost.end() && tap->index < first + shape_.taps * size; ++tap)
      taps[tap->index - first] = tap->value;

    for (const OutputTile& tile : tiles) {
      multiply(data, tile,
               {.columns = columns,
                .taps = shape_.taps,
                .depth = shape_.inputs,
                .panel = taps,
                .column = column,
                .epilogue = &data.epilogue},
               table);
    }
  }
}

void WinogradFallback::multiply(const WinogradData& data, const OutputTile& tile, PanelGemm gemm,
                                Address* table) const {
  const int64_t pixels = gemm.rows = tile.rows * tile.columns;
  Address *const out = table, *const residual = table + pixels, *const inputs = table + 2 * pixels;
  for (int64_t y = 0, pixel = 0; y < tile.rows; ++y) {
    for (int64_t x = 0; x < tile.columns; ++x, ++pixel) {
      const auto in = [&](const float* image, const ImageStrides& strides) {
        return reinterpret_cast<Address>(image +
                                         strides.at(tile.n, tile.y + y, tile.x + x * shape_.dilation));
      };
      out[pixel] = in(data.out, shape_.out_strides);
      if (data.residual) residual[pixel] = in(data.residual, shape_.residual_strides);
      Address* input = inputs + pixel;
      for (int64_t row = 0; row < filter_rows_; ++row) {
        for (int64_t column = 0; column < filter_columns_; ++column, input += pixels)
          *input = reinterpret_cast<Address>(input_at(data, tile, y + row, x * shape_.stride + column));
      }
    }
  }
  gemm.a = inputs;
  gemm.out = out;
  if (data.residual) gemm.residual = residual;
  kernels<F32GemmKernels>(isa_).multiply(gemm);
  for (int64_t y = 0; y < tile.rows; ++y) {
    apply_activation(isa_, data.epilogue.activation,
                     reinterpret_cast<float*>(out[y * tile.columns]) + gemm.column, tile.columns,
                     gemm.columns, shape_.dilation * shape_.out_strides.pixel);
  }
}

}  // namespace lissom
