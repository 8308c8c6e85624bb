// GEMMs whose weights alone are quantised.
#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/text.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "format/tensor_storage.h"
#include "passes/lower/quantized/forms.h"

namespace lissom {
namespace {

using enum ElementType;

// MatMul(a, DequantizeLinear(b)), where b need never be expanded.

/// A constant whose elements `compute` makes from those of `source` when they are packed, so that loading
/// never holds a second copy of all the weights. `recipe` names all else on which they depend.
Edge* derived_lazily(Rewriter& graph, const Edge* weights, const Edge* source, ElementType type,
                     const Shape& shape, std::string_view recipe,
                     Closure<void(Tensor& result, const Constant& source)> compute) {
  // The source's own readers may drop it first, so the recipe has a copy, which shares the elements.
  LazyTensor tensor(type, shape, [=, source = *source->constant, compute = std::move(compute)] {
    Tensor result(type, shape);
    compute(result, source);
    source.release_pages();
    return result;
  });
  // A few scales have no origin of their own, but the weights that they belong to have.
  const Constant* sources[] = {weights->constant.get(), source->constant.get()};
  return graph.constant(Constant::derived(std::move(tensor), recipe, sources));
}

/// Scales or zero points [blocks or 1, columns or 1] as f32 [columns, blocks], with `offset` added.
Edge* by_column_and_block(Rewriter& graph, const Edge* weights, const Edge* edge, int64_t columns,
                          int64_t blocks, unsigned offset) {
  const auto compute = [=](Tensor& result, const Constant& source) {
    const Tensor given = converted(source.tensor, f32);
    const float* values = given.values<float>().data();
    const int64_t column_step = given.size() > 1, block_step = given.size() > columns ? columns : 0;
    float* next = result.values<float>().data();
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < blocks; ++i)
        *next++ = values[i * block_step + j * column_step] + static_cast<float>(offset);
    }
  };
  return derived_lazily(graph, weights, edge, f32, {columns, blocks}, format_text("by column {}", offset),
                        compute);
}

/// A matrix of quantised values as MatMulNBits takes it, with `offset` added to each.
Edge* packed_by_column(Rewriter& graph, const Edge* edge, int64_t blocks, int64_t block_size,
                       unsigned offset) {
  const LazyTensor& matrix = edge->constant->tensor;
  const int bits = bit_width(matrix.type());
  const int64_t depth = matrix.shape()[0], columns = matrix.shape()[1],
                stride = blocks * block_size * bits / 8;
  const auto compute = [=](Tensor& result, const Constant& source) {
    const Tensor stored = stored_form(source);
    const auto* values = static_cast<const uint8_t*>(stored.data());
    std::ranges::fill(result.values<uint8_t>(), 0);
    constexpr int64_t strip = 64;  // of columns, whose lines stay in cache
    for (int64_t first = 0; first < columns; first += strip) {
      const int64_t last = std::min(first + strip, columns);
      for (int64_t k = 0; k < depth; ++k) {
        uint8_t* target = static_cast<uint8_t*>(result.data()) + k * bits / 8;
        for (int64_t j = first; j < last; ++j) {
          const int64_t bit = (k * columns + j) * bits;
          const unsigned value = values[bit >> 3] >> (bit & 7) & ((1u << bits) - 1);
          target[j * stride] |= static_cast<uint8_t>((value ^ offset) << (k * bits & 7));
        }
      }
    }
  };
  return derived_lazily(graph, edge, edge, u8, {columns, blocks, block_size * bits / 8},
                        format_text("packed by column {}", offset), compute);
}

bool all_equal(const Tensor& tensor, float value) {
  const Tensor values = converted(tensor, f32);
  return std::ranges::count(values.values<float>(), value) == values.size();
}

Declined keep_weights_quantized(const Match& match, Rewriter& graph) {
  const Node& node = match.node("w");
  const Edge *quantized = node.inputs[0], *scale = node.inputs[1], *zero_point = input_or_null(node, 2);
  if (match["w"]->inferred.type != f32 || scale->inferred.type != f32) return not_f32;
  if (!quantized->constant || !scale->constant ||
      (zero_point && !is_constant_like(zero_point, scale->constant->tensor)))
    return "the weights are not constant";
  const LazyTensor& matrix = quantized->constant->tensor;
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
  // Without zero points, MatMulNBits takes the middle of the range for them.
  const bool is_symmetric =
      zero_point ? all_equal(zero_point->constant->tensor, static_cast<float>(middle - offset)) : is_signed;
  if (!zero_point && !is_symmetric) zero_point = graph.constant(Tensor::scalar(0));
  const Edges inputs = {
      match["a"], packed_by_column(graph, quantized, blocks, block_size, offset),
      by_column_and_block(graph, quantized, scale, columns, blocks, 0),
      is_symmetric ? nullptr : by_column_and_block(graph, quantized, zero_point, columns, blocks, offset)};
  return graph.replace(match,
                       graph.add("com.microsoft::MatMulNBits", inputs,
                                 {{"K", depth}, {"N", columns}, {"bits", bits}, {"block_size", block_size}}));
}

/// Gather(DequantizeLinear(table)) dequantises only what it picks.
Declined keep_table_quantized(const Match& match, Rewriter& graph) {
  const Node& node = match.node("real");
  Edge *table = node.inputs[0], *scale = node.inputs[1], *zero_point = input_or_null(node, 2);
  if (!table->constant || !scale->constant ||
      (zero_point && !is_constant_like(zero_point, scale->constant->tensor)))
    return "the table is not constant";
  const Inferred& real = match["real"]->inferred;
  if (!real.dims || real.dims->empty() || table->constant->tensor.size() == 0 ||
      real.type != scale->inferred.type)
    return "it is not a table with scales of the result's type";
  if (!TypeSet{i2, u2, i4, u4, f4e2m1, i8, u8}.contains(table->inferred.type))
    return "the table's elements are not short enough";
  const bool per_tensor = scale->constant->tensor.size() == 1;
  const int64_t block_size = per_tensor ? 0 : integer_or(node, "block_size", 0);
  if (block_size > 1 << 30 || (block_size && !std::has_single_bit(static_cast<uint64_t>(block_size))))
    return "the block size is no power of two";
  return graph.replace(match,
                       graph.add("lissom::GatherDequantized", {table, match["indices"], scale, zero_point},
                                 {{"gather_axis", match.root().integer("axis")},
                                  {"quantize_axis", per_tensor ? 0 : integer_or(node, "axis", 1)},
                                  {"block_size", block_size}}));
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
    {"quantised table", "Gather(real:DequantizeLinear(table, ...), indices)", keep_table_quantized,
     "lissom::GatherDequantized"},
    {"expanded weights", "Conv|ConvTranspose|Gemm(a, DequantizeLinear(b, ...), ...)", expand_weights},
};

}  // namespace

std::span<const Rewrite> quantized_weight_rewrites() { return quantized_weight_rules; }

}  // namespace lissom
