// The f32 kernels that multiply and add.
#include "harness.h"
#include "kernels/attention/attention.h"
#include "kernels/conv/depthwise.h"
#include "kernels/gemm/float/gemm.h"
#include "kernels/winograd/line.h"

namespace lissom {
namespace {

GemmShape matrix_shape(int64_t rows, int64_t depth, int64_t columns) {
  return {.grid = {1, 1, 1, rows},
          .depth = depth,
          .columns = columns,
          .a_steps = {0, 0, 0, depth},
          .out_steps = {0, 0, 0, columns}};
}

void measure_product(benchmark::State& state, const GemmShape& shape, int64_t inputs) {
  const Memory a = Memory::of_floats(inputs), out = Memory::of_floats(shape.rows() * shape.columns);
  const Memory b =
      Memory::of_floats(packed_size(active_isa(), shape.depth * std::ssize(shape.taps), shape.columns));
  measure_tasks(state, Peak::fma, shape.flops(), Gemm(active_isa(), shape, 1),
                GemmData{a.data<float>(), b.data<float>(), out.data<float>()});
}

/// Rows, depth, columns.
void f32_product(benchmark::State& state) {
  measure_product(state, matrix_shape(state.range(0), state.range(1), state.range(2)),
                  state.range(0) * state.range(1));
}
BENCHMARK(f32_product)->UseManualTime()->Args({256, 384, 1536})->Args({16, 384, 384})->Args({3136, 96, 24});

/// Depth, columns.
void f32_one_row(benchmark::State& state) {
  const int64_t depth = state.range(0), columns = state.range(1),
                size = packed_size(active_isa(), depth, columns);
  const Gemm product(active_isa(), matrix_shape(1, depth, columns), 1);
  const Memory a = Memory::of_floats(depth), out = Memory::of_floats(columns),
               scratch(product.scratch_bytes());
  ColdWeights b(Memory::of_floats(size), 4 * size);
  measure(state, Peak::memory, 4 * static_cast<double>(size), [&] {
    product.run({a.data<float>(), reinterpret_cast<const float*>(b.next()), out.data<float>()}, 0,
                product.task_count(), scratch.data());
  });
}
BENCHMARK(f32_one_row)->UseManualTime()->Args({1024, 1024});

/// An Image, and the filters.
void f32_convolution(benchmark::State& state) {
  const Image image(state);
  const int64_t filters = state.range(4);
  measure_product(state,
                  {.grid = image.grid(),
                   .depth = image.channels,
                   .columns = filters,
                   .taps = window_taps(image.window, image.strides),
                   .a_steps = window_steps(image.window, image.strides),
                   .out_steps = {0, 0, image.window[2].output * filters, filters}},
                  image.inputs());
}
BENCHMARK(f32_convolution)->UseManualTime()->Args({56, 128, 3, 2, 128});

/// Counts the operations of the direct convolution, so it may exceed the peak.
template <class Plan>
void measure_winograd(benchmark::State& state, int64_t height, int64_t width, int64_t channels, int64_t taps,
                      int64_t packed,
                      FunctionRef<std::vector<LostTap>(float* packed, const float* weights)> pack) {
  const ImageStrides strides{0, width * channels, channels};
  const WinogradShape shape{
      1,       channels, channels, height, width, height, width, height > 1, height > 1 ? 1 : taps / 2,
      strides, strides,  {},       taps};
  const Memory a = Memory::of_floats(height * strides.row), out = Memory::of_floats(height * strides.row),
               b = Memory::of_floats(packed);
  const std::vector<LostTap> lost =
      pack(b.data<float>(), Memory::of_floats(channels * channels * taps).data<float>());
  measure_tasks(state, Peak::fma, shape.flops(), Plan(active_isa(), shape, lost.data(), 1),
                GemmData{a.data<float>(), b.data<float>(), out.data<float>()});
}

/// Side, channels.
void f32_winograd(benchmark::State& state) {
  const int64_t side = state.range(0), channels = state.range(1);
  measure_winograd<Winograd>(state, side, side, channels, 9,
                             winograd_packed_size(active_isa(), channels, channels),
                             [&](float* packed, const float* weights) {
                               return pack_winograd(active_isa(), packed, weights, channels, channels);
                             });
}
BENCHMARK(f32_winograd)->UseManualTime()->Args({56, 64});

/// Length, channels, taps.
void f32_winograd_line(benchmark::State& state) {
  const int64_t channels = state.range(1), taps = state.range(2);
  const LineFilter filter(channels, channels, taps, 1);
  measure_winograd<WinogradLine>(state, 1, state.range(0), channels, taps,
                                 winograd_line_packed_size(active_isa(), filter),
                                 [&](float* packed, const float* weights) {
                                   return pack_winograd_line(active_isa(), packed, weights, filter);
                                 });
}
BENCHMARK(f32_winograd_line)->UseManualTime()->Args({2048, 64, 7});

/// An Image.
void f32_depthwise(benchmark::State& state) {
  const Image image(state);
  const DepthwiseShape shape{DepthwiseKind::weighted_sum, 1, image.channels, image.window, image.strides};
  const Memory a = Memory::of_floats(image.inputs()),
               out = Memory::of_floats(image.pixels() * image.channels),
               weights = Memory::of_floats(image.taps() * image.channels);
  measure_tasks(state, Peak::fma, 2 * shape.terms(), Depthwise(active_isa(), shape),
                DepthwiseData{a.data<float>(), out.data<float>(), weights.data<float>()});
}
BENCHMARK(f32_depthwise)->UseManualTime()->Args({14, 384, 3, 1})->Args({14, 384, 7, 1});

/// Length, depth.
void f32_attention(benchmark::State& state) {
  const int64_t length = state.range(0), depth = state.range(1);
  const int64_t row = 4 * depth;
  AttentionShape shape{{length}, depth, length, depth, {row}, {row}};
  shape.queries.strides[AttentionOperand::q] = shape.queries.strides[AttentionOperand::out] = row;
  const Memory floats = Memory::of_floats(4 * length * depth);
  AttentionData data{};
  int64_t taken = 0;
  for (const auto operand :
       {AttentionOperand::q, AttentionOperand::k, AttentionOperand::v, AttentionOperand::out})
    data[operand] = floats.data() + taken++ * length * row;
  const Attention attention(active_isa(), shape, 1);
  const Memory scratch(attention.scratch_bytes());
  measure(state, Peak::fma, shape.flops(), [&] {
    attention.run(data, scratch.data(), [](int64_t count, Task task) { parallel_for(1, count, task); });
  });
}
BENCHMARK(f32_attention)->UseManualTime()->Args({512, 64});

}  // namespace
}  // namespace lissom
