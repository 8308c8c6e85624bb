#include "kernels/gemm/weight_only/gemm.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "kernels/gemm/float/microkernel.h"

namespace lissom::weight_only_gemm {
namespace {

/// Up to this many rows, dequantising for each costs less than storing a dequantised panel.
constexpr int64_t few_rows = 3;
/// The largest block whose sums of bytes fit in 32 bits, with room to spare.
constexpr int64_t largest_quantized_block = 1 << 14;
/// How many rows of a panel are dequantised at once.
constexpr int64_t dequantized_rows = 256;

double time_at(const GemmShape& shape, double operations_per_nanosecond) {
  return shape.operations() * (1 + 4.0 / static_cast<double>(shape.rows_per_matrix())) /
         operations_per_nanosecond;
}

WeightOnlyPanelGemm panel_gemm_of(const GemmBlock& block, const GemmPanel& panel) {
  const GemmShape& shape = block.plan.shape();
  const GemmData& data = block.data;
  const int64_t width = block.plan.kernel().tile.columns;
  const int64_t skipped = block.matrix * ((shape.columns + width - 1) & -width);
  const int64_t first_block = (skipped + panel.column) * shape.format.blocks;
  return {.format = shape.format,
          .panel = {reinterpret_cast<const uint32_t*>(panel.b), data.block_scales + first_block,
                    data.block_zero_points ? data.block_zero_points + first_block : nullptr},
          .rows = block.rows,
          .columns = panel.columns,
          .bias = data.epilogue.bias ? data.epilogue.bias + panel.column : nullptr,
          .out = static_cast<float*>(data.out) + block.first_row * shape.out_steps[3] + panel.column,
          .out_stride = shape.out_steps[3]};
}

const float* f32_rows(const GemmBlock& block) {
  return static_cast<const float*>(block.data.a) + block.first_row * block.plan.shape().depth;
}

// The shared memory holds the bytes of all rows, and then their ActivationBlocks.

uint8_t* quantized_row(const GemmShape& shape, std::byte* shared, int64_t row) {
  return reinterpret_cast<uint8_t*>(shared) + row * shape.depth;
}

ActivationBlock* blocks_of_row(const GemmShape& shape, std::byte* shared, int64_t row) {
  return reinterpret_cast<ActivationBlock*>(quantized_row(shape, shared, shape.rows())) +
         row * shape.format.blocks;
}

/// Whether enough rows meet a panel to take its words apart only once.
bool splits_planes(int64_t rows) { return rows >= row_unit; }

}  // namespace

int64_t measure_b(const MicroKernel& kernel, int64_t rows, int64_t columns) {
  return checked_multiply(4 * round_up(columns, kernel.tile.columns), rows);
}

void pack_b(const MicroKernel& kernel, void* packed, const WeightMatrix& source) {
  const int64_t width = kernel.tile.columns, length = source.depth;
  const MatrixView view = source.view;
  auto* panel = static_cast<uint32_t*>(packed);
  for (int64_t first = 0; first < source.columns; first += width, panel += width * length) {
    const int64_t count = std::min(source.columns - first, width);
    if (count < width) std::fill_n(panel, width * length, 0);
    for (int64_t j = 0; j < count && length > 0; ++j) {
      const auto* column = static_cast<const std::byte*>(view.data) + 4 * (first + j) * view.column_stride;
      for (int64_t i = 0; i < length; ++i)
        std::memcpy(panel + i * width + j, column + 4 * i * view.row_stride, 4);
    }
  }
}

// Activations that are quantised to 8 bits.

bool may_quantize(const GemmShape& shape) {
  return shape.may_quantize_a && shape.format.block_size <= largest_quantized_block;
}

double quantized_nanoseconds(const GemmShape& shape) { return time_at(shape, 300); }

int64_t quantized_row_bytes(const GemmShape& shape) {
  return shape.depth + shape.format.blocks * int64_t{sizeof(ActivationBlock)};
}

void quantize_row(const GemmPlan& plan, std::byte* target, int64_t row, const void* source) {
  const GemmShape& shape = plan.shape();
  plan.kernel<WeightOnlyMicroKernel>().quantize_row(quantized_row(shape, target, row),
                                                    blocks_of_row(shape, target, row),
                                                    static_cast<const float*>(source), shape.format);
}

int64_t planes_bytes(const GemmPlan& plan) {
  return splits_planes(plan.shape().rows()) ? plan.shape().depth * plan.kernel().tile.columns : 0;
}

void multiply_quantized(const GemmBlock& block, const GemmPanel& panel) {
  const GemmShape& shape = block.plan.shape();
  block.plan.kernel<WeightOnlyMicroKernel>().multiply_quantized(
      panel_gemm_of(block, panel), quantized_row(shape, block.data.shared, block.first_row),
      blocks_of_row(shape, block.data.shared, block.first_row),
      splits_planes(block.rows) ? reinterpret_cast<uint32_t*>(block.scratch) : nullptr);
}

// Activations in f32.

bool has_few_rows(const GemmShape& shape) { return shape.rows_per_matrix() <= few_rows; }

double f32_nanoseconds(const GemmShape& shape) { return time_at(shape, 100); }

int64_t no_scratch(const GemmPlan&) { return 0; }

void multiply_each_row(const GemmBlock& block, const GemmPanel& panel) {
  block.plan.kernel<WeightOnlyMicroKernel>().multiply_floats(panel_gemm_of(block, panel), f32_rows(block));
}

// The scratch holds a slice of a panel in f32, the sums, and the addresses of the rows of A and of the sums.

int64_t dequantizing_bytes(const GemmPlan& plan) {
  return 4 * (dequantized_rows + plan.block_rows()) * plan.kernel().tile.columns +
         2 * plan.block_rows() * int64_t{sizeof(Address)};
}

void multiply_dequantized(const GemmBlock& block, const GemmPanel& panel) {
  const auto& kernel = block.plan.kernel<WeightOnlyMicroKernel>();
  const WeightOnlyPanelGemm gemm = panel_gemm_of(block, panel);
  const int64_t width = kernel.tile.columns, depth = block.plan.shape().depth, rows = block.rows;
  const float* const a = f32_rows(block);
  auto* const slice = reinterpret_cast<float*>(block.scratch);
  float* const sums = slice + dequantized_rows * width;
  auto* const table = reinterpret_cast<Address*>(sums + rows * width);
  for (int64_t row = 0; row < rows; ++row) {
    table[row] = reinterpret_cast<Address>(a + row * depth);
    table[rows + row] = reinterpret_cast<Address>(sums + row * width);
  }
  PanelGemm part{.rows = rows, .columns = width, .a = table, .panel = slice, .out = table + rows};
  do {
    part.depth = std::min(dequantized_rows, depth - part.first);
    kernel.dequantize(slice, gemm, part.first, part.first + part.depth);
    kernels<F32GemmKernels>(kernel.isa).multiply(part);
    part.resume = true;
  } while ((part.first += dequantized_rows) < depth);
  kernel.write(gemm, sums, 0, rows);
}

}  // namespace lissom::weight_only_gemm
