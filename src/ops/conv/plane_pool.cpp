#include "ops/conv/plane_pool.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "kernels/conv/plane_line.h"
#include "kernels/simd/gather_dispatch.h"

namespace lissom {
namespace {

struct PlanePool {
  /// The floats of PlaneLine::columns.
  int64_t columns() const {
    const WindowAxis& line = window[2];
    return std::max(line.pad_begin + line.input,
                    (line.output + plane_line_slack) * line.stride + line.kernel * line.dilation);
  }

  /// Makes a range of the output's lines, counted over all planes.
  void pool_lines(float* out, const float* input, int64_t begin, int64_t end, std::byte* scratch) const {
    const auto& [layers, rows, line] = window;
    auto* const sources = reinterpret_cast<const float**>(scratch);
    auto* const buffer = reinterpret_cast<float*>(sources + layers.kernel * rows.kernel);
    float* const divisors = averages ? buffer + columns() : nullptr;
    std::fill_n(buffer, columns(), averages ? 0 : -std::numeric_limits<float>::infinity());
    for (int64_t x = 0; averages && x < line.output + plane_line_slack; ++x)
      divisors[x] = static_cast<float>(line.divisor(std::min(x, line.output - 1), counts_padding));
    PlaneLine task{nullptr,     line.output, sources,       0,        line.input, buffer, line.pad_begin,
                   line.kernel, line.stride, line.dilation, divisors, 1};
    for (int64_t index = begin; index < end; ++index) {
      const int64_t y = index % rows.output, z = index / rows.output % layers.output;
      const int64_t first_layer = index / rows.output / layers.output * layers.input;
      const WindowAxis::Range deep = layers.taps_within(z, 0, layers.input),
                              high = rows.taps_within(y, 0, rows.input);
      task.row_count = 0;
      for (int64_t i = deep.begin; i < deep.end; ++i) {
        const int64_t layer = first_layer + z * layers.stride - layers.pad_begin + i * layers.dilation;
        const int64_t top = layer * rows.input + y * rows.stride - rows.pad_begin;
        for (int64_t j = high.begin; j < high.end; ++j)
          sources[task.row_count++] = input + (top + j * rows.dilation) * line.input;
      }
      task.divisor = static_cast<float>(counts_padding ? layers.divisor(z, true) * rows.divisor(y, true)
                                                       : task.row_count);
      task.out = out + index * line.output;
      kernel->pool(task);
    }
  }

  const PlaneLineKernels* kernel;
  GridWindow window;
  bool averages, counts_padding;
};

}  // namespace

bool bind_plane_pool(Binding& op, DepthwiseKind kind, const Window& window, bool counts_padding) {
  constexpr int64_t most_channels = 7, most_interleaved_channels = 3, fewest_pixels = 8, longest_stride = 8;
  const WindowAxis& line = window.back();
  const Operand& given = op.strided_input(0);
  const PlaneLineKernels* kernel = gathering_kernels<PlaneLineKernels>();
  if (!kernel || given.shape[1] > (given.strides.back() == 1 ? most_channels : most_interleaved_channels) ||
      line.output < fewest_pixels || line.stride > longest_stride || line.pad_begin < 0 ||
      line.dilation > 2 * line.input / line.kernel)
    return false;
  PlanePool pool{kernel, {}, kind == DepthwiseKind::average, counts_padding};
  std::ranges::copy_backward(window, pool.window.end());
  const Operand x = op.input_as(0, ElementType::f32), y = op.output_as(0, ElementType::f32);
  const int64_t rows = pool.window[0].kernel * pool.window[1].kernel, lines = y.size() / line.output;
  const int threads = op.threads_for(
      static_cast<double>(y.size()) * static_cast<double>(rows * line.stride + line.kernel) / 8, lines);
  const int64_t bytes =
      round_up(rows * int64_t{sizeof(float*)} + 2 * pool.columns() * int64_t{sizeof(float)}, 64);
  op.step([=, x = x.ref, y = y.ref, scratch = op.scratch(checked_multiply(bytes, threads))](Run& run) {
    run.parallel_ranges(threads, lines, 1, [&](int64_t begin, int64_t end, int worker) {
      pool.pool_lines(run.data<float>(y), run.data<float>(x), begin, end, run.data(scratch) + worker * bytes);
    });
  });
  return true;
}

}  // namespace lissom
