// The kernels that do little to each element, by the bytes that they read and write in the second cache.
#include "harness.h"
#include "kernels/conv/int8_pool.h"
#include "kernels/copy/strided_copy.h"
#include "kernels/elementwise/unary.h"
#include "kernels/quantize/int8_elementwise.h"
#include "kernels/quantize/quantize.h"
#include "kernels/reduce/normalization.h"
#include "kernels/reduce/reduction.h"
#include "kernels/reduce/softmax.h"

namespace lissom {
namespace {

constexpr int64_t stream_rows = 64, stream_columns = 384, stream_size = stream_rows * stream_columns;

/// The kernel moves `bytes` for each element, between three arrays that can each hold them as floats.
void measure_stream(benchmark::State& state, double bytes,
                    FunctionRef<void(float* out, const float* a, const float* b)> kernel) {
  const Memory out = Memory::of_floats(stream_size), a = Memory::of_floats(stream_size),
               b = Memory::of_floats(stream_size);
  measure(state, Peak::copy, bytes * stream_size,
          [&] { kernel(out.data<float>(), a.data<float>(), b.data<float>()); });
}

void measure_block(benchmark::State& state, double bytes, BlockFunction function,
                   const BlockSettings& settings) {
  measure_stream(state, bytes, [&](float* out, const float* a, const float* b) {
    function({out, {a, b}, stream_size, settings});
  });
}

void f32_add(benchmark::State& state) {
  measure_block(state, 12, kernels<BlockKernels>().binary[static_cast<int>(Binary::add)], {});
}
BENCHMARK(f32_add)->UseManualTime();

void f32_gelu(benchmark::State& state) {
  measure_block(state, 8, kernels<BlockKernels>().unary, {{Unary::gelu}});
}
BENCHMARK(f32_gelu)->UseManualTime();

void f32_softmax(benchmark::State& state) {
  measure_stream(state, 8, [](float* out, const float* a, const float*) {
    kernels<SoftmaxKernels>().each_row({out, a, stream_rows, stream_columns, stream_columns});
  });
}
BENCHMARK(f32_softmax)->UseManualTime();

void f32_normalization(benchmark::State& state) {
  measure_stream(state, 8, [](float* out, const float* a, const float* b) {
    kernels<NormalizationKernels>().each_row({out, a, stream_rows, stream_columns, 1e-5f, true, b, b});
  });
}
BENCHMARK(f32_normalization)->UseManualTime();

void f32_sum(benchmark::State& state) {
  measure_stream(state, 4, [](float* out, const float* a, const float*) {
    kernels<ReductionKernels>().each_row[static_cast<int>(Reduction::sum)](
        {out, a, stream_rows, stream_columns, stream_columns});
  });
}
BENCHMARK(f32_sum)->UseManualTime();

void f32_transpose(benchmark::State& state) {
  const StridedCopy copy(4, {stream_rows, stream_columns}, {stream_columns, 1}, {1, stream_rows});
  measure_stream(state, 8, [&](float* out, const float* a, const float*) { copy.run(out, a); });
}
BENCHMARK(f32_transpose)->UseManualTime();

void int8_quantize(benchmark::State& state) {
  measure_block(state, 5, kernels<QuantizeKernels>().quantize_evenly,
                {.unary = {.alpha = 0.01f}, .to = ElementType::u8});
}
BENCHMARK(int8_quantize)->UseManualTime();

void int8_add(benchmark::State& state) {
  const BinaryQuantParams quants;
  measure_block(state, 3, kernels<Int8ElementwiseKernels>().add, {.data = &quants});
}
BENCHMARK(int8_add)->UseManualTime();

void int8_table(benchmark::State& state) {
  const Memory table(256);
  measure_block(state, 2, kernels<Int8ElementwiseKernels>().look_up, {.data = table.data()});
}
BENCHMARK(int8_table)->UseManualTime();

/// An Image.
void int8_max_pool(benchmark::State& state) {
  const Image image(state);
  const Int8Pool pool(active_isa(), {DepthwiseKind::maximum, 1, image.channels, image.window, image.strides},
                      {});
  const Memory a(image.inputs()), out(image.pixels() * image.channels);
  measure(state, Peak::copy, static_cast<double>(image.inputs() + image.pixels() * image.channels), [&] {
    for (int64_t task = 0; task < pool.task_count(); ++task) pool.run(out.data(), a.data<uint8_t>(), task);
  });
}
BENCHMARK(int8_max_pool)->UseManualTime()->Args({56, 64, 3, 2});

}  // namespace
}  // namespace lissom
