#include "kernels/conv/int8_depthwise.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

constexpr int64_t longest_integer_part = 8 * int8_depthwise_block;
/// The quads of a part should leave room in the first cache.
constexpr int64_t cached_quads = 4 << 10;

// A quad holds four rows of a column of the filter, or four neighbours if the filter has only one row.

int64_t depthwise_depth(int64_t height, int64_t width) {
  return height == 1 ? round_up(width, 4) : round_up(height, 4) * width;
}

int64_t place_of_tap(int64_t y, int64_t x, int64_t height, int64_t width) {
  return height == 1 ? x : (y / 4 * width + x) * 4 + y % 4;
}

}  // namespace

// After the panels of the channels comes one that is 1 at each tap, and so sums the inputs.

int64_t packed_depthwise_bytes(Isa isa, const ByteFilters& filters) {
  const Int8GemmKernels& panels = kernels<Int8GemmKernels>(isa);
  return checked_multiply(ceil_div(filters.channels, panels.panel_width) + 1,
                          int8_panel_bytes(panels, depthwise_depth(filters.height, filters.width)));
}

void pack_depthwise(Isa isa, std::byte* packed, const ByteFilters& filters) {
  const int64_t depth = depthwise_depth(filters.height, filters.width), channels = filters.channels;
  std::vector<uint8_t> matrix(depth * channels), ones(depth);
  for (int64_t tap = 0, taps = filters.height * filters.width; tap < taps; ++tap) {
    const int64_t place =
        place_of_tap(tap / filters.width, tap % filters.width, filters.height, filters.width);
    ones[place] = 1;
    for (int64_t c = 0; c < channels; ++c)
      matrix[place * channels + c] = filters.data[c * taps + tap] ^ (filters.is_signed ? 0 : 128);
  }
  const Int8GemmKernels& panels = kernels<Int8GemmKernels>(isa);
  const int64_t width = panels.panel_width, panel_bytes = int8_panel_bytes(panels, depth);
  pack_int8_panels(panels.pack_without_list, width, panel_bytes, packed, {matrix.data(), channels, 1, true},
                   depth, channels);
  panels.pack_without_list(packed + ceil_div(channels, width) * panel_bytes, {ones.data(), 1, 0, true}, depth,
                           width);
}

double Int8DepthwiseShape::operations() const {
  return 2.0 * static_cast<double>(results()) * static_cast<double>(window[1].kernel * window[2].kernel);
}

double Int8DepthwiseShape::nanoseconds() const {
  return operations() / 300 + static_cast<double>(results()) / 16;
}

Int8Depthwise::Int8Depthwise(const CpuTarget& target, const Int8DepthwiseShape& shape)
    : isa_(target.isa),
      panels_(&kernels<Int8GemmKernels>(isa_)),
      kernels_(&kernels<Int8DepthwiseKernels>(isa_)),
      uses_dots_(includes(target.features, kernels_->dot_feature)),
      takes_signed_rows_(uses_dots_ && kernels_->dots_take_signed_rows),
      shape_(shape) {
  const WindowAxis& line = shape.window[2];
  const bool has_one_row = shape.window[1].kernel == 1;
  const int64_t columns = has_one_row ? ceil_div(line.kernel, 4) : line.kernel;
  const int64_t column_step = line.dilation * (has_one_row ? 4 : 1);
  reach_ = (columns - 1) * column_step + 1;

  // A line of quads has each input pixel once.
  GridWindow window = shape.window;
  window[2].kernel = has_one_row ? 4 : 1;
  window[2].stride = 1;
  taps_ = window_taps(window, shape.input_strides);
  taps_.resize(round_up(std::ssize(taps_), 4), Tap(taps_.back()));
  steps_ = window_steps(window, shape.input_strides);

  const int64_t lines = std::ssize(taps_) / 4;
  const int64_t fitting = std::clamp(cached_quads / (lines * shape.channels * line.stride),
                                     longest_integer_part / 2, longest_integer_part);
  part_pixels_ = round_up(ceil_div(line.output, ceil_div(line.output, fitting)), int8_depthwise_block);
  grid_ = {shape.batch, window[0].output, window[1].output, ceil_div(line.output, part_pixels_)};
  line_quads_ = round_up(span(part_pixels_) * shape.channels + widest_panel, 16);
  for (int64_t i = 0; i < lines * columns; ++i)
    offsets_.push_back(i / columns * line_quads_ + i % columns * column_step * shape.channels);
}

// The scratch holds the terms of each panel, the lines of quads, and a line of padding.
int64_t Int8Depthwise::scratch_bytes() const {
  return ceil_div(shape_.channels, panels_->panel_width) * int64_t{sizeof(ColumnTerms)} +
         round_up((std::ssize(taps_) + 1) * line_quads_, 64);
}

void Int8Depthwise::interleave(uint32_t* quads, const GemmData& data, const GridVector& position,
                               int64_t count, const uint8_t* padding) const {
  const int64_t channels = shape_.channels, start = offset_at(position, steps_), x = position[3];
  const bool flips = data.quantization->a_is_signed != takes_signed_rows_;
  for (size_t first = 0; first < taps_.size(); first += 4, quads += line_quads_) {
    // In stretches along which each of the four taps is wholly inside the image or wholly outside.
    for (int64_t at = 0, next = count; at < count; at = next, next = count) {
      const uint8_t* sources[4];
      for (size_t i = 0; i < 4; ++i) {
        const Tap& tap = taps_[first + i];
        sources[i] = padding;
        if (!crosses_line(tap, position) || x + at >= tap.end[3]) continue;
        const bool is_inside = x + at >= tap.begin[3];
        next = std::min(next, (is_inside ? tap.end[3] : tap.begin[3]) - x);
        if (is_inside)
          sources[i] = static_cast<const uint8_t*>(data.a) + (start + tap.offset + at * channels);
      }
      kernels_->interleave(quads + at * channels, sources, (next - at) * channels, flips);
    }
  }
}

void Int8Depthwise::run(const GemmData& data, int64_t begin, int64_t end, std::byte* scratch) const {
  const int64_t channels = shape_.channels, width = panels_->panel_width, panels = ceil_div(channels, width);
  const int64_t panel_bytes = int8_panel_bytes(*panels_, 4 * std::ssize(offsets_));
  const Int8Quantization& given = *data.quantization;
  const auto* const b = static_cast<const std::byte*>(data.b);
  const std::byte* const weights = b + panels_->header_bytes;
  auto* const terms = reinterpret_cast<ColumnTerms*>(scratch);
  auto* const quads = reinterpret_cast<uint32_t*>(terms + panels);
  auto* const padding = reinterpret_cast<uint8_t*>(quads) + std::ssize(taps_) * line_quads_;
  std::fill_n(padding, line_quads_, given.row_zero_points.data ? *given.row_zero_points.data : 0);

  Int8Epilogue epilogue = given.epilogue;
  if (given.row_scales.data) epilogue.factor *= *given.row_scales.data;
  const int32_t zero_point = zero_point_of(given.row_zero_points.data, given.a_is_signed, takes_signed_rows_);
  for (int64_t i = 0; i < panels; ++i) {
    panels_->describe_columns(terms[i], b + i * panel_bytes, epilogue, zero_point, i * width,
                              std::min(width, channels - i * width));
  }
  const bool has_zero_points = has_column_zero_points(epilogue, 0, channels);
  // The kernel subtracts the weights' zero points from the products with all of the input, and so with its
  // zero point too.
  const auto zero_point_sum =
      static_cast<uint32_t>(zero_point * shape_.window[1].kernel * shape_.window[2].kernel);
  for (int64_t i = 0; has_zero_points && i < panels; ++i) {
    for (int64_t j = 0; j < std::min(width, channels - i * width); ++j)
      terms[i].start[j] += zero_point_sum * terms[i].zero_points[j];
  }
  alignas(64) uint32_t sums[longest_integer_part * widest_panel];

  const WindowAxis& line = shape_.window[2];
  const auto multiply = uses_dots_ ? kernels_->multiply_by_dots : kernels_->multiply;
  GridVector part = GridRange(grid_, begin, 0).start();
  for (int64_t task = begin; task < end; ++task) {
    const int64_t x = part[3] * part_pixels_, pixels = std::min(part_pixels_, line.output - x);
    const int64_t first = ((part[0] * grid_[1] + part[1]) * grid_[2] + part[2]) * line.output + x;
    interleave(quads, data, {part[0], part[1], part[2], x * line.stride}, span(pixels), padding);
    for (int64_t i = 0, column = 0; i < panels; ++i, column += width) {
      const Int8DepthwiseLine work{.pixels = pixels,
                                   .columns = std::min(width, channels - column),
                                   .quads = quads + column,
                                   .pixel_step = line.stride * channels,
                                   .offsets = offsets_.data(),
                                   .offset_count = std::ssize(offsets_),
                                   .weights = weights + i * panel_bytes,
                                   .start = terms[i].start,
                                   .zero_points = has_zero_points ? terms[i].zero_points : nullptr,
                                   .ones = weights + panels * panel_bytes,
                                   .sums = sums};
      multiply(work);
      Int8Tile tile{.epilogue = &epilogue,
                    .terms = terms + i,
                    .sums = sums,
                    .rows = pixels,
                    .columns = work.columns,
                    .out_stride = channels,
                    .residual_stride = shape_.residual_stride};
      place_tile(tile, data, first * channels + column, first * shape_.residual_stride + column);
      write_tile(isa_, *panels_, tile);
    }
    for (int axis = 3; ++part[axis] == grid_[axis] && axis > 0; --axis) part[axis] = 0;
  }
}

}  // namespace lissom
