#include "kernels/conv/depthwise.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

constexpr int64_t part_pixels = 8 * depthwise_block;
/// In floats. A smaller image is still in the second-level cache.
constexpr int64_t cached_image_size = 128 << 10;

}  // namespace

double DepthwiseShape::terms() const {
  auto count = static_cast<double>(batch * channels);
  for (const WindowAxis& axis : window)
    count *= static_cast<double>(axis.output) * static_cast<double>(axis.kernel);
  return count;
}

double DepthwiseShape::nanoseconds() const {
  auto results = static_cast<double>(batch * channels);
  for (const WindowAxis& axis : window) results *= static_cast<double>(axis.output);
  return terms() / 40 + results / 8;
}

Depthwise::Depthwise(Isa isa, const DepthwiseShape& shape)
    : isa_(isa),
      shape_(shape),
      parts_(ceil_div(shape.window[2].output, part_pixels)),
      padding_(shape.channels,
               shape.kind == DepthwiseKind::maximum ? -std::numeric_limits<float>::infinity() : 0) {
  const auto find = kernels<DepthwiseKernels>(isa).find;
  GridWindow window = shape.window;
  WindowAxis& line = window[2];
  if (line.dilation == 1) kernel_ = find(shape.kind, line.kernel, line.stride, shape.channels);
  if (kernel_) {
    // The kernel slides along the line itself, so the table lists each input pixel once.
    span_ = line.kernel;
    stride_ = line.stride;
    line.kernel = line.stride = 1;
  } else {
    kernel_ = find(shape.kind, 1, 1, shape.channels);
  }
  grid_ = {shape.batch, window[0].output, window[1].output, table_width(line.output)};
  steps_ = window_steps(window, shape.input_strides);
  taps_ = window_taps(window, shape.input_strides);
  if (window[1].input * shape.input_strides[2] > cached_image_size)
    lookahead_ = static_cast<Address>(steps_[2]) * sizeof(float);
  if (shape.kind == DepthwiseKind::average) {
    divisors_.resize(line.output);
    for (int64_t x = 0; x < line.output; ++x) {
      divisors_[x] = static_cast<float>(shape.window[2].divisor(x, shape.counts_padding));
    }
  }
}

int64_t Depthwise::table_width(int64_t pixels) const {
  return (round_up(pixels, depthwise_block) - 1) * stride_ + span_;
}

int64_t Depthwise::scratch_bytes() const {
  const int64_t width = table_width(std::min(shape_.window[2].output, part_pixels));
  return round_up(std::ssize(taps_) * width * int64_t{sizeof(Address)}, 64);
}

void Depthwise::run(const DepthwiseData& data, int64_t begin, int64_t end, std::byte* scratch) const {
  for (int64_t task = begin; task < end; ++task) run_part(data, task, reinterpret_cast<Address*>(scratch));
}

void Depthwise::run_part(const DepthwiseData& data, int64_t task, Address* table) const {
  const int64_t line_index = task / parts_;
  const int64_t x = task % parts_ * part_pixels;
  const int64_t line_pixels = shape_.window[2].output;
  const int64_t pixels = std::min(line_pixels - x, part_pixels);
  DepthwiseLine line{.pixels = pixels,
                     .channels = shape_.channels,
                     .table = table,
                     .table_rows = std::ssize(taps_),
                     .table_width = table_width(pixels),
                     .out = data.out + (line_index * line_pixels + x) * shape_.channels,
                     .lookahead = lookahead_,
                     .weights = data.weights,
                     .epilogue = &data.epilogue};
  const GridRange range(grid_, line_index * grid_[3] + x * stride_, line.table_width);
  range.locate(table, data.input, steps_, taps_, padding_.data());

  GridVector position = range.start();
  position[3] = x;
  if (data.residual) {
    line.residual = data.residual + offset_at(position, shape_.residual_strides);
    line.residual_stride = shape_.residual_strides[3];
  }
  if (shape_.kind == DepthwiseKind::average) {
    line.divisor = static_cast<float>(shape_.window[0].divisor(position[1], shape_.counts_padding) *
                                      shape_.window[1].divisor(position[2], shape_.counts_padding));
    line.divisors = divisors_.data() + x;
  }
  kernel_(line);
  apply_activation(isa_, data.epilogue.activation, line.out, pixels, shape_.channels, shape_.channels);
}

}  // namespace lissom
