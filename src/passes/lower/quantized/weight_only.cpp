// GEMMs whose weights alone are quantised.
#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "passes/lower/quantized/forms.h"

namespace lissom {
namespace {

using enum ElementType;

// MatMul(a, DequantizeLinear(b)), where b need never be expanded.

/// A constant [blocks or 1, columns or 1] as f32 [columns, blocks], with `offset` added.
Tensor by_column_and_block(const Edge* edge, int64_t columns, int64_t blocks, float offset) {
  const Tensor given = converted(edge ? edge->constant->tensor : Tensor::scalar(0), f32);
  const float* values = given.values<float>().data();
  const int64_t column_step = given.size() > 1, block_step = given.size() > columns ? columns : 0;
  Tensor result(f32, {columns, blocks});
  float* next = result.values<float>().data();
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t i = 0; i < blocks; ++i) *next++ = values[i * block_step + j * column_step] + offset;
  }
  return result;
}

/// A matrix of quantised values as MatMulNBits takes it, with `offset` added to each.
Tensor packed_by_column(const Tensor& quantized, int64_t blocks, int64_t block_size, unsigned offset) {
  const int bits = bit_width(quantized.type());
  const int64_t depth = quantized.shape()[0], columns = quantized.shape()[1],
                stride = blocks * block_size * bits / 8;
  Tensor result(u8, {columns, blocks, block_size * bits / 8});
  std::ranges::fill(result.values<uint8_t>(), 0);
  constexpr int64_t strip = 64;  // of columns, whose lines stay in cache
  for (int64_t first = 0; first < columns; first += strip) {
    for (int64_t k = 0; k < depth; ++k) {
      const uint8_t* row = static_cast<const uint8_t*>(quantized.data()) + k * columns;
      uint8_t* target = static_cast<uint8_t*>(result.data()) + k * bits / 8;
      for (int64_t j = first; j < std::min(first + strip, columns); ++j)
        target[j * stride] |= static_cast<uint8_t>((row[j] ^ offset) << (k * bits & 7));
    }
  }
  return result;
}

Declined keep_weights_quantized(const Match& match, Rewriter& graph) {
  const Node& node = match.node("w");
  const Edge *quantized = node.inputs[0], *scale = node.inputs[1], *zero_point = input_or_null(node, 2);
  if (match["w"]->inferred.type != f32 || scale->inferred.type != f32) return not_f32;
  if (!quantized->constant || !scale->constant ||
      (zero_point && !is_constant_like(zero_point, scale->constant->tensor)))
    return "the weights are not constant";
  const Tensor& matrix = quantized->constant->tensor;
  const bool is_signed = TypeSet{i2, i4, i8}.contains(matrix.type());
  if (matrix.rank() != 2 || matrix.size() == 0 || matrix.size() > INT32_MAX ||
      !(is_signed || TypeSet{u2, u4, u8}.contains(matrix.type())))
    return "the weights are not a matrix of short integers";

  const int64_t depth = matrix.shape()[0], columns = matrix.shape()[1], axis = integer_or(node, "axis", 1);
  const Tensor& scales = scale->constant->tensor;
  const int64_t given = integer_or(node, "block_size", 0);
  const int64_t block_size = given ? given : depth % 128 == 0 ? 128 : 32;
  if (block_size < 16 || block_size > 1 << 14 || !std::has_single_bit(static_cast<uint64_t>(block_size)))
    return "the block size is no power of two from 16 on";
  const int64_t blocks = ceil_div(depth, block_size);
  const bool fits =
      given ? (axis == 0 || axis == -2) && scales.shape() == Shape{blocks, columns}
            : scales.size() == 1 || ((axis == 1 || axis == -1) && scales.shape() == Shape{columns});
  if (!fits) return "the scales do not belong to columns, or to blocks of them";

  const int bits = bit_width(matrix.type());
  const unsigned middle = 1u << (bits - 1), offset = is_signed ? middle : 0;
  const Tensor zero_points = by_column_and_block(zero_point, columns, blocks, static_cast<float>(offset));
  const bool is_symmetric =
      std::ranges::count(zero_points.values<float>(), static_cast<float>(middle)) == zero_points.size();
  return graph.replace(
      match, graph.add("com.microsoft::MatMulNBits",
                       {match["a"], graph.constant(packed_by_column(matrix, blocks, block_size, offset)),
                        graph.constant(by_column_and_block(scale, columns, blocks, 0)),
                        is_symmetric ? nullptr : graph.constant(zero_points)},
                       {{"K", depth}, {"N", columns}, {"bits", bits}, {"block_size", block_size}}));
}

/// The other operators pack their weights in f32, which they should do only once.
Declined expand_weights(const Match& match, Rewriter& graph) {
  Edges inputs = match.root().inputs;
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (Edge* real = dequantized_constant(inputs[i], graph)) inputs[i] = real;
    if (!inputs[1]->constant) return "the weights are not constant";
  }
  return graph.reconnect(match, std::move(inputs));
}

constexpr Rewrite quantized_weight_rules[] = {
    {"quantised weights", "MatMul(a, w:DequantizeLinear(b, ...))", keep_weights_quantized,
     "com.microsoft::MatMulNBits"},
    {"expanded weights", "Conv|ConvTranspose|Gemm(a, DequantizeLinear(b, ...), ...)", expand_weights},
};

}  // namespace

std::span<const Rewrite> quantized_weight_rewrites() { return quantized_weight_rules; }

}  // namespace lissom
