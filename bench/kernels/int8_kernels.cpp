// The 8-bit convolutions.
#include <algorithm>
#include <cmath>
#include <random>

#include "harness.h"
#include "kernels/conv/int8_depthwise.h"
#include "kernels/quantize/int8_elementwise.h"

namespace lissom {
namespace {

/// Packed weights, normally distributed. Their deviation matters only without VNNI: quantising by channel
/// gives about 36, and by tensor or to 7 bits about 16.
Memory packed_weights(const MicroKernel& kernel, int64_t depth, int64_t columns, double deviation) {
  std::minstd_rand random;
  std::normal_distribution<double> normal(0, deviation);
  const Memory matrix(depth * columns);
  std::generate_n(matrix.data<int8_t>(), depth * columns,
                  [&] { return static_cast<int8_t>(std::clamp(std::round(normal(random)), -127.0, 127.0)); });
  Memory packed(kernel.packed_bytes(depth, columns));
  kernel.pack(packed.data(), {{matrix.data(), columns, 1}, ElementType::i8, depth, columns});
  return packed;
}

Int8Quantization to_bytes() {
  return {.epilogue = {.type = ElementType::u8,
                       .factor = 1e-3f,
                       .requantize = kernels<Int8ElementwiseKernels>().requantize}};
}

/// An Image, the filters, and whether a residual is added. The result is in bytes.
void int8_convolution(benchmark::State& state) {
  const Image image(state);
  const int64_t filters = state.range(4);
  const GemmShape shape{.grid = image.grid(),
                        .depth = image.channels,
                        .columns = filters,
                        .taps = window_taps(image.window, image.strides),
                        .a_steps = window_steps(image.window, image.strides),
                        .out_steps = {0, 0, 0, filters},
                        .residual_steps = {0, 0, 0, filters},
                        .result_size = 1};
  const MicroKernel& kernel = MicroKernels::of<WeightFormat::int8>().choose(shape);
  const Memory a(image.inputs()), out(image.pixels() * filters),
      b = packed_weights(kernel, shape.terms(), filters, 36);
  const Int8Quantization quantization = to_bytes();
  const GemmData data{.a = a.data(),
                      .b = b.data(),
                      .out = out.data(),
                      .residual = state.range(5) ? out.data() : nullptr,
                      .quantization = &quantization};
  const GemmRunner gemm(kernel, shape);
  measure(state, Peak::dot, shape.operations(), [&] { gemm.run(data); });
}
BENCHMARK(int8_convolution)
    ->UseManualTime()
    ->Args({14, 256, 3, 1, 256, 0})
    ->Args({56, 64, 3, 1, 64, 0})
    ->Args({224, 3, 7, 2, 64, 0})
    ->Args({56, 64, 1, 1, 256, 0})
    ->Args({56, 64, 1, 1, 256, 1})
    ->Args({56, 24, 1, 1, 144, 0})
    ->Args({56, 144, 1, 1, 24, 0});

/// An Image.
void int8_depthwise(benchmark::State& state) {
  const Image image(state);
  const Memory a(image.inputs()), out(image.pixels() * image.channels),
      weights(image.taps() * image.channels);
  const ByteFilters filters{weights.data<uint8_t>(), true, image.channels, image.window[1].kernel,
                            image.window[2].kernel};
  const Memory b(packed_depthwise_bytes(active_isa(), filters));
  pack_depthwise(active_isa(), b.data(), filters);
  const Int8DepthwiseShape shape{1, image.channels, image.window, image.strides};
  const Int8Quantization quantization = to_bytes();
  // Against the peak of f32, which is the other way to compute it.
  measure_tasks(state, Peak::fma, shape.operations(), Int8Depthwise(active_target(), shape),
                GemmData{.a = a.data(), .b = b.data(), .out = out.data(), .quantization = &quantization});
}
BENCHMARK(int8_depthwise)
    ->UseManualTime()
    ->Args({14, 384, 3, 1})
    ->Args({14, 384, 7, 1})
    ->Args({112, 32, 3, 1})
    ->Args({112, 96, 3, 2});

}  // namespace
}  // namespace lissom
