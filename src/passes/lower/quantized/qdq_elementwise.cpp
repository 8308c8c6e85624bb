// Keeps what lies between the GEMMs of a statically quantised network in 8 bits.
#include <algorithm>
#include <cmath>

#include "base/types/convert.h"
#include "kernels/elementwise/vector_operation.h"
#include "ops/conv/geometry.h"
#include "ops/core/schema.h"
#include "ops/gemm/steps.h"
#include "passes/lower/quantized/forms.h"
#include "passes/lower/quantized/lookup_table.h"

namespace lissom {
namespace {

constexpr const char* look_up = "lissom::LookUp";
constexpr Declined not_bytes = "the data are not bytes with one constant scale";

// What only moves or picks elements can do so before DequantizeLinear, which then meets QuantizeLinear.

/// Whether each window of a MaxPool holds an element. Otherwise it gives the lowest float, which no byte
/// stands for.
bool has_no_empty_window(const Node& pool) {
  const std::span<const int64_t> kernel = pool.integers("kernel_shape"), pads = pool.integers("pads");
  for (size_t i = 0; i < pads.size(); ++i) {
    if (kernel.empty() || pads[i] >= kernel[i % kernel.size()]) return false;
  }
  return std::ranges::all_of(pool.integers("dilations"), [](int64_t dilation) { return dilation == 1; });
}

/// Makes a node treat quantised values as it has treated the real ones, if it can.
Declined adapt_to_quantized(Node& node, const Linear& x, Rewriter& graph) {
  const ElementType type = x.data->inferred.type;
  if (!node.schema->constraints[node.schema->input(0).constraint].tensors.contains(type))
    return "the operator does not take bytes";
  if (node.type == "MaxPool") {
    const bool keeps_order = x.quant->scale > 0 && std::isfinite(256 * x.quant->scale);
    if (!keeps_order || node.outputs.size() > 1 || !has_no_empty_window(node))
      return "the greatest quantised value may not be the result";
  } else if (node.type == "Resize" || node.type == "Upsample") {
    const char* const transform = "coordinate_transformation_mode";
    if (node.text("mode") != "nearest" ||
        (node.has(transform) && node.text(transform) == "tf_crop_and_resize"))
      return "it makes new values";
  } else if (node.type == "Pad") {
    const Edge* value = input_or_null(node, 2);
    if (node.inputs.size() < 2 || (value && scalar_value(value) != 0)) return "the padding is not 0";
    if (node.inputs.size() < 3) node.inputs.push_back(nullptr);
    const int zero_point = x.quant->zero_point - (x.quant->is_signed ? 128 : 0);
    node.inputs[2] = graph.constant(converted(Tensor::scalar(zero_point), type));
  }
  node.inputs[0] = x.data;
  return applied;
}

Declined move_quantized(const Match& match, Rewriter& graph) {
  const auto x = dequantized_bytes(match["x"]);
  if (!x) return not_bytes;
  Node mover = match.root(), dequantize = match.node("x");
  if (const Declined reason = adapt_to_quantized(mover, *x, graph)) return reason;
  Edges results = graph.repeat(std::move(mover));
  dequantize.name = std::string(match.root().label());
  for (Edge*& result : results) {
    if (!result) continue;
    dequantize.inputs[0] = result;
    result = graph.repeat(dequantize)[0];
  }
  return graph.replace_all(match, results);
}

/// Exporters write a linear layer as a MatMul by transposed weights, with a scale for each of their rows.
Declined transpose_weights(const Match& match, Rewriter& graph) {
  Node transpose = match.root(), dequantize = match.node("x");
  const std::span<const int64_t> order = transpose.integers("perm");
  const auto weights = linear_inputs(&dequantize, "DequantizeLinear", 0);
  if (!weights || !weights->data->constant || least_rank(weights->data) != 2 ||
      (!order.empty() && order[0] != 1) || !holds_bytes(weights->data) || !dequantize.has("axis"))
    return "it is not a constant matrix of bytes with scales for its rows";
  transpose.inputs[0] = weights->data;
  dequantize.inputs[0] = graph.repeat(std::move(transpose))[0];
  dequantize.set({"axis", 1});
  return graph.replace(match, graph.repeat(std::move(dequantize))[0]);
}

Declined measure_quantized(const Match& match, Rewriter& graph) {
  return match["x"]->inferred.dims ? graph.reconnect(match, {match["q"]})
                                   : "the shape is not known to be valid";
}

// Arithmetic.

Declined tabulate(const Match& match, Rewriter& graph) {
  const std::optional<LookupTable> table = LookupTable::of(match.root());
  if (!table) return "it is no function of one tensor of bytes";
  if (table->is_identity()) return graph.replace(match, table->source);
  return graph.substitute(match, look_up, {table->source}, table->attributes());
}

/// The QuantizeLinear at the root, if the nodes before it are for it alone and start from bytes of its type.
std::optional<Linear> sole_quantizer(const Match& match, const std::optional<Linear>& x) {
  const bool is_shared = match["r"]->uses > 1 || match.root().inputs[0]->uses > 1;
  const bool fits = x && !is_shared && x->data->inferred.type == match.root().outputs[0]->inferred.type;
  return fits ? quantized_bytes(match.root()) : std::nullopt;
}

constexpr Declined not_between_bytes = "it does not lie between bytes of one type with constant scales";

Declined combine_quantized(const Match& match, Rewriter& graph) {
  const auto a = dequantized_bytes(match["a"]), b = dequantized_bytes(match["b"]);
  const auto y = sole_quantizer(match, a);
  if (!y || !sole_quantizer(match, b)) return not_between_bytes;
  const char* type =
      match.node("r").type == "Add" ? "com.microsoft::QLinearAdd" : "com.microsoft::QLinearMul";
  Edges inputs = {a->data,  a->scale,      a->zero_point, b->data,
                  b->scale, b->zero_point, y->scale,      y->zero_point};
  if (!match["clamped"]) return graph.substitute(match, type, std::move(inputs));

  // Rounding keeps the order, so clamping can come after it.
  const Node& clamp = match.node("clamped");
  VectorOperation bounds;
  if (!clamp.op->as_vector_operation(clamp, bounds) || !(bounds.unary.alpha <= bounds.unary.beta) ||
      !(y->quant->scale > 0))
    return "the bounds are not constants in order";
  const int32_t low = quantized_value_of(bounds.unary.alpha, *y->quant),
                high = quantized_value_of(bounds.unary.beta, *y->quant);
  const int32_t flip = y->quant->is_signed ? 128 : 0;
  LookupTable table{graph.add(type, std::move(inputs)), a->data->inferred.type};
  for (int32_t byte = 0; byte < 256; ++byte)
    table.entries += static_cast<char>(std::clamp(byte ^ flip, low, high) ^ flip);
  if (low == 0 && high == 255) return graph.replace(match, table.source);
  return graph.substitute(match, look_up, {table.source}, table.attributes());
}

/// Whether a window of a pool may reach beyond the padding of an input that is not empty.
bool may_overhang(const Node& pool) {
  const std::span<const int64_t> kernel = pool.integers("kernel_shape"), pads = pool.integers("pads"),
                                 strides = pool.integers("strides");
  if (strides.size() != kernel.size() || pads.size() != 2 * kernel.size()) return !strides.empty();
  for (size_t i = 0; i < kernel.size(); ++i) {
    const Dim least_room = Dim(pads[i]) + pads[kernel.size() + i] + 1;
    if (strides[i] > 1 && (is_set(pool, "ceil_mode") || least_room.value() < kernel[i])) return true;
  }
  return false;
}

Declined average_quantized(const Match& match, Rewriter& graph) {
  const auto x = dequantized_bytes(match["x"]), y = sole_quantizer(match, x);
  if (!y) return not_between_bytes;
  const Node& pool = match.node("r");
  Edges inputs = {x->data, x->scale, x->zero_point, y->scale, y->zero_point};
  if (pool.type != "ReduceMean") {
    if (std::ranges::any_of(pool.integers("dilations"), [](int64_t step) { return step != 1; }))
      return "it is dilated";
    Attributes attributes = pool.attributes;
    std::erase_if(attributes, [](const Attribute& attribute) { return attribute.name == "dilations"; });
    // With count_include_pad, QLinearAveragePool always divides by the whole window.
    if (is_set(pool, "count_include_pad") && !counts_overhang(pool) &&
        !pool.text("auto_pad").starts_with("SAME")) {
      if (std::ranges::count(pool.integers("pads"), 0) == std::ssize(pool.integers("pads"))) {
        std::ranges::find(attributes, "count_include_pad", &Attribute::name)->content = int64_t{0};
      } else if (may_overhang(pool)) {
        return "a window may hang over the padding";
      }
    }
    return graph.substitute(match, "com.microsoft::QLinear" + pool.type, std::move(inputs),
                            std::move(attributes));
  }
  Shape axes(pool.integers("axes"));
  if (const Edge* given = input_or_null(pool, 1); given && given->constant && least_rank(given) == 1)
    axes = Shape(converted(given->constant->tensor, ElementType::i64).values<int64_t>());
  if (axes.size() < 2) return "it is no mean over an image";
  return graph.substitute(match, "com.microsoft::QLinearReduceMean", std::move(inputs),
                          {{"axes", axes}, {"keepdims", pool.integer("keepdims")}});
}

/// Quantises the pieces instead, which for those that were quantised is a table, or nothing.
Declined concatenate_quantized(const Match& match, Rewriter& graph) {
  if (!quantized_bytes(match.root())) return not_bytes;
  if (match["r"]->uses > 1) return "other nodes need the real result";
  Node concat = match.node("r"), quantize = match.root();
  if (std::ranges::none_of(concat.inputs,
                           [](const Edge* piece) { return dequantized_bytes(piece).has_value(); }))
    return "no piece is dequantised";
  for (Edge*& piece : concat.inputs) {
    quantize.inputs[0] = piece;
    const std::optional<LookupTable> table = LookupTable::of(quantize);
    piece = !table                 ? graph.repeat(quantize)[0]
            : table->is_identity() ? table->source
                                   : graph.add(look_up, {table->source}, table->attributes());
  }
  return graph.replace(match, graph.repeat(std::move(concat))[0]);
}

#define REAL "x:DequantizeLinear(q, ...)"
#define BINARY "r:Add|Mul(a:DequantizeLinear(u, ...), b:DequantizeLinear(v, ...))"
constexpr const char* quantized_arithmetic =
    "com.microsoft::QLinearAdd@Add com.microsoft::QLinearMul@Mul lissom::LookUp";

constexpr Rewrite qdq_elementwise_rules[] = {
    {"moved quantised values",
     "Reshape|Flatten|Squeeze|Unsqueeze|Transpose|Slice|Split|Gather|DepthToSpace|SpaceToDepth|MaxPool|"
     "Resize|"
     "Upsample|Pad(" REAL ", ...)",
     move_quantized},
    {"transposed weights", "Transpose(" REAL ")", transpose_weights},
    {"shape of quantised values", "Shape|Size(" REAL ")", measure_quantized},
    {"lookup table", "QuantizeLinear|QLinearSigmoid|QLinearLeakyRelu|QLinearAdd|QLinearMul(x, ...)", tabulate,
     look_up},
    {"quantised arithmetic", "QuantizeLinear(" BINARY ", ...)", combine_quantized, quantized_arithmetic},
    {"quantised arithmetic", "QuantizeLinear(clamped:Relu|Clip(" BINARY ", ...), ...)", combine_quantized,
     quantized_arithmetic},
    {"quantised average", "QuantizeLinear(r:AveragePool|GlobalAveragePool|ReduceMean(" REAL ", ...), ...)",
     average_quantized,
     "com.microsoft::QLinearAveragePool@AveragePool "
     "com.microsoft::QLinearGlobalAveragePool@GlobalAveragePool "
     "com.microsoft::QLinearReduceMean@ReduceMean"},
    {"quantised concatenation", "QuantizeLinear(r:Concat(x, ...), ...)", concatenate_quantized, look_up},
};
#undef REAL
#undef BINARY

}  // namespace

std::span<const Rewrite> qdq_elementwise_rewrites() { return qdq_elementwise_rules; }

}  // namespace lissom
