// Each listed GEMM micro-kernel for packed weights that the active target runs, on the same shapes.
#include <algorithm>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/text.h"
#include "base/types/convert.h"
#include "harness.h"
#include "kernels/gemm/int8/gemm.h"

namespace lissom {
namespace {

/// Packed random weights. Bytes are small enough for pairs of products to fit in 16 bits.
Memory random_panels(const MicroKernel& kernel, const GemmShape& shape) {
  const int64_t count = shape.b_rows() * shape.columns;
  const ElementType type = kernel.weights == WeightFormat::f16    ? ElementType::f16
                           : kernel.weights == WeightFormat::bf16 ? ElementType::bf16
                           : kernel.weights == WeightFormat::int8 ? ElementType::i8
                                                                  : ElementType::f32;
  const Memory values = Memory::of_floats(count), stored(4 * count),
               panels(kernel.packed_bytes(shape.b_rows(), shape.columns));
  for (int64_t i = 0; i < count; ++i) values.data<float>()[i] *= 32;
  convert(stored.data(), type, values.data(), ElementType::f32, count);
  kernel.pack(panels.data(), {{stored.data(), shape.columns, 1}, type, shape.b_rows(), shape.columns});
  return panels;
}

/// One row is measured by the bytes of its weights and scales, which come from memory.
void measure_microkernel(benchmark::State& state, const MicroKernel* kernel, const GemmShape& shape) {
  const int64_t b_bytes = kernel->packed_bytes(shape.b_rows(), shape.columns);
  const int64_t scale_count = round_up(shape.columns, kernel->tile.columns) * shape.format.blocks;
  const int64_t bytes = b_bytes + 4 * scale_count;
  const Memory a = Memory::of_floats(shape.rows() * shape.depth), out(4 * shape.rows() * shape.columns);
  const Memory weights = Memory::of_floats(bytes / 4);  // the panels, and then their scales
  std::copy_n(random_panels(*kernel, shape).data(), b_bytes, weights.data());

  const Int8Quantization quantization{.epilogue = {.type = ElementType::f32, .factor = 1e-3f}};
  const GemmRunner gemm(*kernel, shape);
  const auto multiply = [&](const std::byte* b) {
    gemm.run({.a = a.data(),
              .b = b,
              .out = out.data(),
              .quantization = &quantization,
              .block_scales = reinterpret_cast<const float*>(b + b_bytes)});
  };
  if (shape.rows() > 1) {
    const Peak peak = kernel->accumulator == ElementType::f32 ? Peak::fma : Peak::dot;
    return measure(state, peak, shape.operations(), [&] { multiply(weights.data()); });
  }
  ColdWeights cold(weights, bytes);
  measure(state, Peak::memory, static_cast<double>(bytes), [&] { multiply(cold.next()); });
}

}  // namespace

void register_microkernels() {
  constexpr int64_t sizes[][3] = {{1, 1024, 1024}, {16, 384, 384}, {256, 384, 1536}, {3136, 96, 24}};
  for (const MicroKernel* kernel : all_microkernels(active_target())) {
    if (!kernel->pack_b) continue;
    const bool is_blockwise = kernel->weights == WeightFormat::blockwise;
    for (const int bits : is_blockwise ? std::vector{4, 8} : std::vector{0}) {
      for (const auto& [rows, depth, columns] : sizes) {
        GemmShape shape = GemmShape::of_matrices(rows, depth, columns);
        shape.may_quantize_a = true;
        if (is_blockwise) shape.format = {bits, 32, depth / 32};
        if (kernel->accepts && !kernel->accepts(shape)) continue;
        std::string name = format_text("{}/{}/{}/{}", kernel->name, rows, depth, columns);
        if (is_blockwise) name += format_text("/bits:{}", bits);
        benchmark::RegisterBenchmark(name.c_str(), measure_microkernel, kernel, shape)->UseManualTime();
      }
    }
  }
}

}  // namespace lissom
