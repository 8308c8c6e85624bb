// The products of 8-bit operands, and of few-bit weights.
#include <algorithm>
#include <cmath>
#include <random>

#include "harness.h"
#include "kernels/conv/int8_depthwise.h"
#include "kernels/gemm/weight_only/gemm.h"
#include "kernels/quantize/int8_elementwise.h"

namespace lissom {
namespace {

/// Packed weights, normally distributed. Their deviation matters only without VNNI: quantising by channel
/// gives about 36, and by tensor or to 7 bits about 16.
Memory packed_weights(int64_t depth, int64_t columns, double deviation) {
  std::minstd_rand random;
  std::normal_distribution<double> normal(0, deviation);
  const Memory matrix(depth * columns);
  std::generate_n(matrix.data<int8_t>(), depth * columns,
                  [&] { return static_cast<int8_t>(std::clamp(std::round(normal(random)), -127.0, 127.0)); });
  Memory packed(IntegerUnit().packed_bytes(depth, columns));
  IntegerUnit().pack(packed.data(), {matrix.data<uint8_t>(), columns, 1, true}, depth, columns);
  return packed;
}

Int8GemmShape integer_matrix_shape(int64_t rows, int64_t depth, int64_t columns) {
  return {.grid = {1, 1, 1, rows},
          .depth = depth,
          .columns = columns,
          .a_steps = {0, 0, 0, depth},
          .out_stride = columns};
}

Int8GemmData integer_data(const Memory& a, const std::byte* b, const Memory& out, bool gives_codes) {
  Int8GemmData data{.a = a.data<uint8_t>(),
                    .b = b,
                    .finish = {.type = ElementType::f32, .factor = 1e-3f},
                    .out = out.data()};
  if (gives_codes) {
    data.finish.type = ElementType::u8;
    data.finish.requantize = kernels<Int8ElementwiseKernels>().requantize;
  }
  return data;
}

/// Rows, depth, columns, and the weights' deviation. The result is f32.
void int8_product(benchmark::State& state) {
  const Int8GemmShape shape = integer_matrix_shape(state.range(0), state.range(1), state.range(2));
  const Memory a(shape.rows() * shape.depth), out(4 * shape.rows() * shape.columns);
  const Memory b = packed_weights(shape.depth, shape.columns, static_cast<double>(state.range(3)));
  measure_tasks(state, Peak::dot, shape.operations(), Int8Gemm({}, shape, 1),
                integer_data(a, b.data(), out, false));
}
BENCHMARK(int8_product)
    ->UseManualTime()
    ->Args({128, 384, 1536, 16})
    ->Args({128, 384, 1536, 36})
    ->Args({16, 384, 384, 16});

/// Depth, columns.
void int8_one_row(benchmark::State& state) {
  const int64_t depth = state.range(0), columns = state.range(1);
  const Int8Gemm product({}, integer_matrix_shape(1, depth, columns), 1);
  const Memory a(depth), out(4 * columns), scratch(product.scratch_bytes());
  ColdWeights b(packed_weights(depth, columns, 16), IntegerUnit().packed_bytes(depth, columns));
  measure(state, Peak::memory, static_cast<double>(depth * columns), [&] {
    product.run(integer_data(a, b.next(), out, false), 0, product.task_count(), scratch.data());
  });
}
BENCHMARK(int8_one_row)->UseManualTime()->Args({2048, 1024});

/// An Image, the filters, and whether residual codes are added. The result is codes.
void int8_convolution(benchmark::State& state) {
  const Image image(state);
  const int64_t filters = state.range(4);
  const Int8GemmShape shape{.grid = image.grid(),
                            .depth = image.channels,
                            .columns = filters,
                            .taps = window_taps(image.window, image.strides),
                            .a_steps = window_steps(image.window, image.strides),
                            .out_stride = filters,
                            .residual_stride = filters};
  const Memory a(image.inputs()), out(image.pixels() * filters),
      b = packed_weights(shape.terms(), filters, 36);
  Int8GemmData data = integer_data(a, b.data(), out, true);
  if (state.range(5)) data.residual = out.data();
  measure_tasks(state, Peak::dot, shape.operations(), Int8Gemm({}, shape, 1), data);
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
  const Memory b(packed_depthwise_bytes({}, filters));
  pack_depthwise({}, b.data(), filters);
  const Int8DepthwiseShape shape{1, image.channels, image.window, image.strides};
  // Against the peak of f32, which is the other way to compute it.
  measure_tasks(state, Peak::fma, shape.operations(), Int8Depthwise({}, shape),
                integer_data(a, b.data(), out, true));
}
BENCHMARK(int8_depthwise)
    ->UseManualTime()
    ->Args({14, 384, 3, 1})
    ->Args({14, 384, 7, 1})
    ->Args({112, 32, 3, 1})
    ->Args({112, 96, 3, 2});

/// Rows, bits, and whether activations are rounded to 8 bits. The weights are 1024 by 1024, in blocks of 32.
/// One row is measured by the bytes of its weights and scales, which come from memory.
void few_bit_product(benchmark::State& state) {
  constexpr int64_t side = 1024;
  const WeightOnlyShape shape{
      {static_cast<int>(state.range(1)), 32, side / 32}, state.range(0), side, state.range(2) != 0};
  const WeightOnlyGemm product(active_isa(), active_byte_dot(), shape, 1);
  const int64_t code_bytes = 4 * side * shape.format.words(),
                bytes = code_bytes + 4 * side * shape.format.blocks;
  const Memory a = Memory::of_floats(shape.rows * side), out(4 * shape.rows * side),
               b = Memory::of_floats(bytes / 4);
  const Memory rounded(product.rounded_bytes()), scratch(product.scratch_bytes());
  const auto multiply = [&](const std::byte* weights) {
    const WeightOnlyData data{a.data<float>(),
                              {reinterpret_cast<const uint32_t*>(weights),
                               reinterpret_cast<const float*>(weights + code_bytes), nullptr},
                              nullptr,
                              out.data<float>(),
                              rounded.data()};
    product.round(data, 0, product.rows_to_round());
    for (int64_t task = 0; task < product.task_count(); ++task) product.run(data, task, scratch.data());
  };
  if (shape.rows > 1)
    return measure(state, shape.may_round ? Peak::dot : Peak::fma, shape.flops(),
                   [&] { multiply(b.data()); });
  ColdWeights cold(b, bytes);
  measure(state, Peak::memory, static_cast<double>(bytes), [&] { multiply(cold.next()); });
}
BENCHMARK(few_bit_product)->UseManualTime()->ArgsProduct({{1, 128}, {4, 8}, {0, 1}});

}  // namespace
}  // namespace lissom
