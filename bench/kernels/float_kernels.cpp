// The f32 convolutions and attention.
#include "harness.h"
#include "kernels/attention/attention.h"
#include "kernels/conv/depthwise.h"
#include "kernels/gemm/float/gemm.h"
#include "kernels/winograd/line.h"

namespace lissom {
namespace {

/// An Image, and the filters.
void f32_convolution(benchmark::State& state) {
  const Image image(state);
  const int64_t filters = state.range(4);
  const GemmShape shape{.grid = image.grid(),
                        .depth = image.channels,
                        .columns = filters,
                        .taps = window_taps(image.window, image.strides),
                        .a_steps = window_steps(image.window, image.strides),
                        .out_steps = {0, 0, image.window[2].output * filters, filters}};
  const MicroKernel& kernel = MicroKernels::of<WeightFormat::f32>().choose(shape);
  const Memory a = Memory::of_floats(image.inputs()), out = Memory::of_floats(image.pixels() * filters),
               b = Memory::of_floats(kernel.packed_bytes(shape.terms(), filters) / 4);
  const GemmRunner gemm(kernel, shape);
  measure(state, Peak::fma, shape.operations(), [&] { gemm.run({a.data(), b.data(), out.data()}); });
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
                WinogradData{a.data<float>(), b.data<float>(), out.data<float>()});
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
