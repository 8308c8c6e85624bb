// GEMMs whose weights alone are quantised.
#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "base/arithmetic.h"
#include "base/text.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "format/tensor_storage.h"
#include "passes/lower/quantized/forms.h"

namespace lissom {
namespace {

using enum ElementType;

// MatMul or Gemm of DequantizeLinear(b), where b need never be expanded.

/// A matrix of quantised values as a GEMM sees it.
struct BlockLayout {
  bool transposed;  // the values are stored as [columns, depth], and their parameters likewise
  int64_t depth, columns, block_size;

  int64_t blocks() const { return ceil_div(depth, block_size); }
};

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

/// Scales or zero points of each block, of each column or of all, as f32 [columns, blocks] with `offset`
/// added.
Edge* by_column_and_block(Rewriter& graph, const Edge* weights, const Edge* edge, const BlockLayout& layout,
                          unsigned offset) {
  const int64_t size = edge->constant->tensor.size(), columns = layout.columns, blocks = layout.blocks();
  const bool per_block = size > columns;
  const int64_t column_step = size == 1 ? 0 : per_block && layout.transposed ? blocks : 1;
  const int64_t block_step = !per_block ? 0 : layout.transposed ? 1 : columns;
  const auto compute = [=](Tensor& result, const Constant& source) {
    const Tensor given = converted(source.tensor, f32);
    const float* values = given.values<float>().data();
    float* next = result.values<float>().data();
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < blocks; ++i)
        *next++ = values[i * block_step + j * column_step] + static_cast<float>(offset);
    }
  };
  return derived_lazily(graph, weights, edge, f32, {columns, blocks},
                        format_text("by column {} {}", offset, layout.transposed), compute);
}

/// A matrix of quantised values as MatMulNBits takes it, with `offset` added to each.
Edge* packed_by_column(Rewriter& graph, const Edge* edge, const BlockLayout& layout, unsigned offset) {
  const int bits = bit_width(edge->constant->tensor.type());
  const int64_t depth = layout.depth, columns = layout.columns, block_bytes = layout.block_size * bits / 8,
                stride = layout.blocks() * block_bytes;
  const int64_t row_step = layout.transposed ? 1 : columns, column_step = layout.transposed ? depth : 1;
  const int64_t strip = layout.transposed ? 1 : 64;  // of columns, whose lines stay in cache
  const auto compute = [=](Tensor& result, const Constant& source) {
    const Tensor stored = stored_form(source);
    const auto* values = static_cast<const uint8_t*>(stored.data());
    auto* packed = static_cast<uint8_t*>(result.data());
    std::ranges::fill(result.values<uint8_t>(), 0);
    for (int64_t first = 0; first < columns; first += strip) {
      const int64_t last = std::min(first + strip, columns);
      for (int64_t k = 0; k < depth; ++k) {
        uint8_t* target = packed + k * bits / 8;
        for (int64_t j = first; j < last; ++j) {
          const int64_t bit = (k * row_step + j * column_step) * bits;
          const unsigned value = values[bit >> 3] >> (bit & 7) & ((1u << bits) - 1);
          target[j * stride] |= static_cast<uint8_t>((value ^ offset) << (k * bits & 7));
        }
      }
    }
  };
  return derived_lazily(graph, edge, edge, u8, {columns, layout.blocks(), block_bytes},
                        format_text("packed by column {} {}", offset, layout.transposed), compute);
}

bool all_equal(const Tensor& tensor, float value) {
  const Tensor values = converted(tensor, f32);
  return std::ranges::count(values.values<float>(), value) == values.size();
}

/// Whether some weight with these scales could be too large for float16.
bool may_overflow_float16(const Tensor& scales, int bits) {
  const Tensor values = converted(scales, f32);
  const float limit = 0x1.ffcp15F / static_cast<float>(1 << bits);
  return std::ranges::any_of(values.values<float>(), [&](float scale) { return std::abs(scale) > limit; });
}

/// Whether a Gemm is a MatMul of matrices, with at most a bias for each column.
bool is_plain_gemm(const Node& gemm, int64_t columns) {
  if (gemm.real("alpha") != 1 || gemm.integer("transA") != 0 || least_rank(gemm.inputs[0]) != 2) return false;
  const Edge* bias = input_or_null(gemm, 2);
  return !bias || (gemm.real("beta") == 1 &&
                   (bias->inferred.dims == Dims{columns} || bias->inferred.dims == Dims{1, columns}));
}

/// The layout in which the matched GEMM reads the weights, if their scales suit the weight-only kernels.
Declined read_layout(const Match& match, BlockLayout& layout) {
  const Node &gemm = match.root(), &dequantize = match.node("w");
  layout.transposed = integer_or(gemm, "transB", 0) != 0;
  if (match["transposed"]) {
    const std::span<const int64_t> order = match.node("transposed").integers("perm");
    layout.transposed ^= order.empty() || order[0] == 1 || order[0] == -1;
  }
  const int64_t depth_axis = layout.transposed, given = integer_or(dequantize, "block_size", 0);
  Shape shape = match["b"]->constant->tensor.shape();
  layout.depth = shape[depth_axis];
  layout.columns = shape[1 - depth_axis];
  layout.block_size = given ? given : layout.depth % 128 == 0 ? 128 : 32;
  if (gemm.type == "Gemm" && !is_plain_gemm(gemm, layout.columns))
    return "the Gemm is not a plain MatMul with a bias";
  if (layout.block_size < 16 || layout.block_size > 1 << 14 ||
      !std::has_single_bit(static_cast<uint64_t>(layout.block_size)))
    return "the block size is no power of two from 16 on";

  const auto is_along = [axis = integer_or(dequantize, "axis", 1)](int64_t wanted) {
    return axis == wanted || axis == wanted - 2;
  };
  const LazyTensor& scales = dequantize.inputs[1]->constant->tensor;
  shape[depth_axis] = layout.blocks();
  const bool fits =
      given ? is_along(depth_axis) && scales.shape() == shape
            : scales.size() == 1 || (is_along(1 - depth_axis) && scales.shape() == Shape{layout.columns});
  return fits ? applied : "the scales do not belong to columns, or to blocks of them";
}

Declined keep_weights_quantized(const Match& match, Rewriter& graph) {
  const Node& node = match.node("w");
  const Edge *real = match["w"], *quantized = match["b"], *scale = node.inputs[1];
  const Edge* zero_point = input_or_null(node, 2);
  if (match.root().inputs[1]->inferred.type != f32 || !TypeSet{f32, f16, bf16}.contains(scale->inferred.type))
    return not_f32;
  // The kernels do not round the weights, which only a GEMM that the model has in their narrow type allows.
  if (real->inferred.type != f32 && !match.root().mixed_precision)
    return "the weights are rounded to a narrower type than the product's";
  if (!quantized->constant || !scale->constant ||
      (zero_point && !is_constant_like(zero_point, scale->constant->tensor)))
    return "the weights are not constant";
  const LazyTensor& matrix = quantized->constant->tensor;
  const bool is_signed = TypeSet{i2, i4, i8}.contains(matrix.type());
  if (matrix.rank() != 2 || matrix.size() == 0 || matrix.size() > INT32_MAX ||
      !(is_signed || TypeSet{u2, u4, u8}.contains(matrix.type())))
    return "the weights are not a matrix of short integers";
  BlockLayout layout{};
  if (const Declined reason = read_layout(match, layout)) return reason;
  const int bits = bit_width(matrix.type());
  if (real->inferred.type == f16 && may_overflow_float16(scale->constant->tensor, bits))
    return "a weight may be too large for float16";

  const unsigned middle = 1u << (bits - 1), offset = is_signed ? middle : 0;
  // Without zero points, MatMulNBits takes the middle of the range for them.
  const bool is_symmetric =
      zero_point ? all_equal(zero_point->constant->tensor, static_cast<float>(middle - offset)) : is_signed;
  if (!zero_point && !is_symmetric) zero_point = graph.constant(Tensor::scalar(0));
  // GEMMs that read the same weights in the same layout get the same constants, and so one packed copy.
  const auto shared = [&](uint32_t input, FunctionRef<Edge*()> make) {
    return graph.derive_once(real, 2 * input + layout.transposed, make);
  };
  Edges inputs = {match["a"],
                  shared(1, [&] { return packed_by_column(graph, quantized, layout, offset); }),
                  shared(2, [&] { return by_column_and_block(graph, quantized, scale, layout, 0); }),
                  nullptr,
                  nullptr,
                  input_or_null(match.root(), 2)};
  if (!is_symmetric)
    inputs[3] = shared(3, [&] { return by_column_and_block(graph, quantized, zero_point, layout, offset); });
  const Attributes sizes = {
      {"K", layout.depth}, {"N", layout.columns}, {"bits", bits}, {"block_size", layout.block_size}};
  return graph.replace(match, graph.add("com.microsoft::MatMulNBits", std::move(inputs), sizes));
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

/// The constant of rank 3 that a folded Reshape has left the table a view of, if that is still read.
Edge* viewed_weights(const Edge& table, const Rewriter& graph) {
  const auto elements = [](const Edge& edge) {
    const bool is_bytes =
        edge.constant && edge.constant->tensor.type() == u8 && !edge.constant->tensor.has_recipe();
    return is_bytes ? edge.constant->tensor.data() : nullptr;
  };
  for (const auto& edge : graph.edges()) {
    if (edge->uses > 0 && elements(table) && elements(*edge) == elements(table) &&
        edge->constant->tensor.rank() == 3)
      return edge.get();
  }
  return nullptr;
}

/// An embedding that is tied to the output projection is looked up in that one's packed weights, so that the
/// largest matrix of a small model is not held twice.
Declined share_tied_table(const Match& match, Rewriter& graph) {
  const Node& node = match.root();
  Edge *scales = node.inputs[2], *zero_points = input_or_null(node, 3);
  Edge* const b = viewed_weights(*match["table"], graph);
  if (!b) return "the table is not a view of other weights";
  const Shape& stored = b->constant->tensor.shape();
  const int64_t bits = node.integer("bits"), block_size = node.integer("block_size"), columns = stored[0],
                blocks = stored[1];
  const auto is_matrix = [&](const Edge* edge, int64_t width) {
    return edge->inferred.dims == Dims{columns, width};
  };
  // The node's rule has checked its attributes if it has given the result's rank.
  if (!node.outputs[0]->inferred.dims || node.integer("gather_axis") != 0 ||
      std::abs(node.integer("quantize_axis")) != 1 || b->constant->tensor.size() == 0 ||
      b->constant->tensor.size() > INT32_MAX || stored[2] != block_size / 8 * bits ||
      !is_matrix(match["table"], blocks * stored[2]) || !scales->constant || !is_matrix(scales, blocks) ||
      (zero_points && (!zero_points->constant || !is_matrix(zero_points, ceil_div(blocks * bits, 8)))))
    return "its rows are not the columns of constant weights";
  return graph.replace(
      match,
      graph.add("lissom::GatherColumns", {node.inputs[1], b, scales, zero_points},
                {{"K", blocks * block_size}, {"N", columns}, {"bits", bits}, {"block_size", block_size}}));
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

#define WEIGHTS "w:DequantizeLinear(b, ...)"
#define TRANSPOSED "transposed:Transpose(" WEIGHTS ")"
constexpr const char* weight_only_gemm = "com.microsoft::MatMulNBits";

// The casts are those that promote_to_f32 puts after float16 and bfloat16 weights.
constexpr Rewrite quantized_weight_rules[] = {
    {"quantised weights", "MatMul|Gemm(a, " WEIGHTS ", ...)", keep_weights_quantized, weight_only_gemm},
    {"quantised weights", "MatMul|Gemm(a, " TRANSPOSED ", ...)", keep_weights_quantized, weight_only_gemm},
    {"quantised weights", "MatMul|Gemm(a, Cast(" WEIGHTS "), ...)", keep_weights_quantized, weight_only_gemm},
    {"quantised weights", "MatMul|Gemm(a, Cast(" TRANSPOSED "), ...)", keep_weights_quantized,
     weight_only_gemm},
    {"quantised table", "Gather(real:DequantizeLinear(table, ...), indices)", keep_table_quantized,
     "lissom::GatherDequantized"},
    {"tied table", "GatherBlockQuantized(table, ...)", share_tied_table, "lissom::GatherColumns"},
    {"expanded weights", "Conv|ConvTranspose|Gemm(a, DequantizeLinear(b, ...), ...)", expand_weights},
};
#undef TRANSPOSED
#undef WEIGHTS

}  // namespace

std::span<const Rewrite> quantized_weight_rewrites() { return quantized_weight_rules; }

}  // namespace lissom
