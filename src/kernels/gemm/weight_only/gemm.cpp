#include "kernels/gemm/weight_only/gemm.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/types/convert.h"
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
  return shape.operations() * (1 + 4.0 / static_cast<double>(shape.rows())) / operations_per_nanosecond;
}

/// The rows of a panel's words that each stream has room for.
int64_t stream_rows(int64_t words) { return ceil_div(words, weight_streams); }

WeightOnlyPanelGemm panel_gemm_of(const GemmBlock& block, const GemmPanel& panel) {
  const GemmShape& shape = block.plan.shape();
  const GemmData& data = block.data;
  const int64_t width = block.plan.kernel().tile.columns;
  const int64_t padded_columns = (shape.columns + width - 1) & -width;
  const int64_t first_block = (block.matrix * padded_columns + panel.column) * shape.format.blocks;
  const auto values_at = [&](const void* all, ElementType type) {
    return all ? static_cast<const std::byte*>(all) + first_block * static_cast<int64_t>(size_of(type))
               : nullptr;
  };
  const int64_t length = stream_rows(shape.format.words());
  return {.format = shape.format,
          .panel = {static_cast<const uint32_t*>(data.b) + panel.column * length, padded_columns * length,
                    values_at(data.block_scales, shape.format.scale_type),
                    values_at(data.block_zero_points, shape.format.zero_point_type)},
          .rows = block.rows,
          .columns = panel.columns,
          .bias = data.epilogue.bias ? data.epilogue.bias + panel.column : nullptr,
          .out = static_cast<float*>(data.out) + block.first_row * shape.out_steps[3] + panel.column,
          .out_stride = shape.out_steps[3]};
}

const float* f32_rows(const GemmBlock& block) {
  return static_cast<const float*>(block.data.a) + block.first_row * block.plan.shape().a_steps[3];
}

/// Whether enough rows meet a panel to take its words apart only once.
bool unpacks(int64_t rows) { return rows >= row_unit; }

}  // namespace

int64_t measure_b(const MicroKernel& kernel, int64_t rows, int64_t columns) {
  return checked_multiply(4 * round_up(columns, kernel.tile.columns), weight_streams * stream_rows(rows));
}

void pack_b(const MicroKernel& kernel, void* packed, const WeightMatrix& source) {
  const int64_t width = kernel.tile.columns, length = stream_rows(source.depth);
  const int64_t stream_words = round_up(source.columns, width) * length;
  const MatrixView view = source.view;
  for (int64_t first = 0; first < source.columns; first += width) {
    const int64_t count = std::min(source.columns - first, width);
    for (int64_t i = 0; i < weight_streams * length; ++i) {
      uint32_t* const row = static_cast<uint32_t*>(packed) + i % weight_streams * stream_words +
                            first * length + i / weight_streams * width;
      const int64_t given = i < source.depth ? count : 0;
      for (int64_t j = 0; j < given; ++j) {
        const int64_t item = (first + j) * view.column_stride + i * view.row_stride;
        std::memcpy(row + j, static_cast<const std::byte*>(view.data) + 4 * item, 4);
      }
      std::fill(row + given, row + width, 0);
    }
  }
}

// Activations that are quantised to 8 bits.

bool may_quantize(const GemmShape& shape) {
  return shape.may_quantize_a && shape.format.block_size <= largest_quantized_block;
}

bool gains_from_pairing(const GemmShape& shape) {
  // Whole bytes need twice the shuffles, unless that is done once for many rows.
  return may_quantize(shape) && shape.format.block_size > 16 &&
         (shape.format.bits < 8 ? shape.rows() > 1 : unpacks(shape.rows()));
}

double quantized_nanoseconds(const GemmShape& shape) { return time_at(shape, 300); }

int64_t quantized_row_bytes(const GemmShape& shape) {
  return shape.format.blocks * ceil_div(shape.format.block_size, ActivationPart::size) *
         int64_t{sizeof(ActivationPart)};
}

void quantize_row(const GemmPlan& plan, std::byte* target, int64_t row, const void* source) {
  const GemmShape& shape = plan.shape();
  plan.kernel<WeightOnlyMicroKernel>().quantize_row(
      reinterpret_cast<ActivationPart*>(target + row * quantized_row_bytes(shape)),
      static_cast<const float*>(source), shape.format);
}

int64_t unpacked_bytes(const GemmPlan& plan) {
  const GemmShape& shape = plan.shape();
  return unpacks(shape.rows()) ? (shape.depth + 4 * shape.format.blocks) * plan.kernel().tile.columns : 0;
}

void multiply_quantized(const GemmBlock& block, const GemmPanel& panel) {
  block.plan.kernel<WeightOnlyMicroKernel>().multiply_quantized(
      panel_gemm_of(block, panel),
      reinterpret_cast<const ActivationPart*>(block.data.shared +
                                              block.first_row * quantized_row_bytes(block.plan.shape())),
      unpacks(block.rows) ? reinterpret_cast<uint32_t*>(block.scratch) : nullptr);
}

// Activations in f32.

bool has_few_rows(const GemmShape& shape) { return shape.rows() <= few_rows; }

double f32_nanoseconds(const GemmShape& shape) { return time_at(shape, 100); }

int64_t no_scratch(const GemmPlan&) { return 0; }

void multiply_each_row(const GemmBlock& block, const GemmPanel& panel) {
  block.plan.kernel<WeightOnlyMicroKernel>().multiply_floats(panel_gemm_of(block, panel), f32_rows(block),
                                                             block.plan.shape().a_steps[3]);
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
    table[row] = reinterpret_cast<Address>(a + row * block.plan.shape().a_steps[3]);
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

namespace lissom {

void PackedWeightOnlyMatrix::dequantize_column(float* target, int64_t column) const {
  const int64_t width = packer.tile.columns, place = column % width, first = column - place;
  const int64_t length = weight_only_gemm::stream_rows(format.words()),
                stream_words = round_up(columns, width) * length;
  const int bits = format.bits;
  for (int64_t block = 0, word = 0; block < format.blocks; ++block) {
    const auto value_in = [&](const std::byte* values, ElementType type) {
      float value = 0;
      const int64_t index = first * format.blocks + block * width + place;
      if (values) convert(&value, ElementType::f32, values + index * size_of(type), type, 1);
      return value;
    };
    const float scale = value_in(scales, format.scale_type);
    const float zero_point =
        value_in(zero_points, format.zero_point_type) + static_cast<float>(1 << (bits - 1));
    for (const float* const end = target + format.block_size; target < end; ++word) {
      const auto* bytes =
          reinterpret_cast<const uint8_t*>(quantized + word % weight_streams * stream_words + first * length +
                                           word / weight_streams * width + place);
      for (int bit = 0; bit < 32; bit += bits)
        *target++ = (static_cast<float>(bytes[bit / 8] >> bit % 8 & ((1 << bits) - 1)) - zero_point) * scale;
    }
  }
}

}  // namespace lissom
