// Lets an 8-bit GEMM or convolution write quantised values: its epilogue requantises the sums, adds a
// quantised residual, and applies a table.
#include <algorithm>
#include <cmath>

#include "ops/gemm/steps.h"
#include "ops/quantized/fused_form.h"
#include "passes/lower/quantized/forms.h"
#include "passes/lower/quantized/lookup_table.h"

namespace lissom {
namespace {

/// A GEMM or convolution with a quantised result, fused already or not, in the terms of the fused operators.
struct QuantizedGemm {
  QuantizedGemm(const Node& node, ElementType result)
      : convolves(family_of(node) == Family::convolution),
        inputs(node.inputs),
        attributes(attributes_but_epilogue(node)),
        type(result),
        product(quant_params_in(node, "product")),
        residual(quant_params_in(node, "residual")),
        sum(quant_params_in(node, "sum")),
        table(node.has("table") ? node.text("table") : "") {
    inputs.resize(fused_input::residual + 1, nullptr);
  }

  static std::optional<QuantizedGemm> of(const Node& node) {
    QuantizedGemm fused(node, node.outputs[0]->inferred.type);
    if (node.domain == internal_domain) return fused;
    // QLinearConv or QLinearMatMul.
    const Edges& in = node.inputs;
    const std::optional<QuantParams> quant = constant_quant_params(node, 6, fused.type);
    if (!quant || !holds_bytes(in[0]) || !holds_bytes(in[3]) ||
        !constant_quant_params(node, 1, in[0]->inferred.type) ||
        (fused.convolves && !suits_integer_convolution(node, in[3])))
      return std::nullopt;
    fused.inputs = {in[0], in[3], in[1], in[4], in[2], in[5], input_or_null(node, 8), nullptr};
    fused.product = *quant;
    return fused;
  }

  /// The quantisation parameters of the bytes that it stores, or looks up.
  QuantParams& last() { return inputs[fused_input::residual] ? sum : product; }

  Declined fuse(const Match& match, Rewriter& graph) {
    attributes.emplace_back("to", static_cast<int>(type));
    attributes.push_back(quant_params_attribute("product", product));
    attributes.push_back(quant_params_attribute("residual", residual));
    attributes.push_back(quant_params_attribute("sum", sum));
    if (!table.empty()) attributes.emplace_back("table", table);
    return graph.fuse(match, convolves ? "lissom::QuantizedConv" : "lissom::QuantizedMatMul", inputs,
                      attributes);
  }

  bool convolves;
  Edges inputs;
  Attributes attributes;
  ElementType type;
  QuantParams product, residual, sum;
  std::string table;
};

/// Whether dividing by the scale first, as the kernels do, can neither overflow nor underflow.
bool is_moderate(float scale) { return scale > 0x1p-40f && scale < 0x1p40f; }

constexpr Declined no_constant_parameters = "the GEMM's scales and zero points are not constant";

Declined fuse_quantization(const Match& match, Rewriter& graph) {
  const Node& node = match.node("p");
  const auto y = quantized_bytes(match.root());
  if (!y || !is_moderate(y->quant->scale)) return "the result is not quantised to bytes as a whole";
  if (input_or_null(node, fused_input::residual)) return "the epilogue has a residual in f32";
  QuantizedGemm fused(node, match.root().outputs[0]->inferred.type);
  fused.product = *y->quant;
  if (const auto activation = static_cast<Unary>(node.integer("activation")); activation != Unary::identity) {
    if (activation != Unary::clamp || !(node.real("alpha") <= node.real("beta")))
      return "the epilogue's activation is no clamp";
    fused.product.low = quantized_value_of(node.real("alpha"), fused.product);
    fused.product.high = quantized_value_of(node.real("beta"), fused.product);
  }
  return fused.fuse(match, graph);
}

Declined fuse_quantized_residual(const Match& match, Rewriter& graph) {
  const Node& add = match.root();
  std::optional<QuantizedGemm> fused = QuantizedGemm::of(match.node("p"));
  if (!fused) return no_constant_parameters;
  if (fused->inputs[fused_input::residual] || !fused->table.empty())
    return "the epilogue has a residual or a table already";
  const size_t own = add.inputs[0] == match["p"] ? 0 : 3, other = 3 - own;
  const std::optional<Dims>&result = match["p"]->inferred.dims, &added = add.inputs[other]->inferred.dims;
  if (add.inputs[other] == match["p"] || (result && added && !may_broadcast_to(*added, *result)))
    return "the addend is no residual";
  const auto read = constant_quant_params(add, own + 1, fused->type),
             residual = constant_quant_params(add, other + 1, fused->type),
             sum = constant_quant_params(add, 6, fused->type);
  if (!read || !residual || !sum || read->scale != fused->product.scale ||
      read->zero_point != fused->product.zero_point)
    return "the sum does not use the scale and zero point of the GEMM's result";
  // The kernel sums in steps of the result, where far larger terms would cancel with too great an error.
  if (!is_moderate(sum->scale) || !(std::fabs(read->scale) + std::fabs(residual->scale) < 64 * sum->scale))
    return "the sum's scale is too fine";
  fused->inputs[fused_input::residual] = add.inputs[other];
  fused->residual = *residual;
  fused->sum = *sum;
  return fused->fuse(match, graph);
}

/// The table that gives what `second` makes of the results of `first`.
std::string composed(std::string_view first, std::string_view second) {
  std::string table(first.empty() ? second : first);
  for (size_t i = 0; i < first.size(); ++i) table[i] = second[static_cast<uint8_t>(first[i])];
  return table;
}

/// A table that only clamps costs nothing as the range of the requantisation before it.
void turn_table_into_range(QuantizedGemm& fused) {
  QuantParams& quant = fused.last();
  const int32_t from = quant.is_signed ? 128 : 0, to = fused.type == ElementType::i8 ? 128 : 0;
  const auto entry = [&](int32_t value) { return static_cast<uint8_t>(fused.table[value ^ from]) ^ to; };
  const int32_t low = entry(quant.low), high = entry(quant.high);
  if (low > high || low < quant.low || high > quant.high) return;
  for (int32_t value = quant.low; value <= quant.high; ++value) {
    if (entry(value) != std::clamp(value, low, high)) return;
  }
  quant = {quant.scale, quant.zero_point, to != 0, low, high};
  fused.table.clear();
}

Declined fuse_table(const Match& match, Rewriter& graph) {
  std::optional<QuantizedGemm> fused = QuantizedGemm::of(match.node("p"));
  if (!fused) return no_constant_parameters;
  fused->table = composed(fused->table, match.root().text("table"));
  fused->type = match.root().outputs[0]->inferred.type;
  turn_table_into_range(*fused);
  return fused->fuse(match, graph);
}

Declined compose_tables(const Match& match, Rewriter& graph) {
  if (match["first"]->uses > 1) return "other nodes need the first result";
  const LookupTable table{match["x"], match.root().outputs[0]->inferred.type,
                          composed(match.node("first").text("table"), match.root().text("table"))};
  return graph.substitute(match, "lissom::LookUp", {table.source}, table.attributes());
}

#define QUANTIZED "p:QuantizedConv|QuantizedMatMul|QLinearConv|QLinearMatMul(x, ...)"
constexpr const char* quantized_gemms =
    "lissom::QuantizedConv@FusedConvInteger|QLinearConv "
    "lissom::QuantizedMatMul@FusedMatMulInteger|QLinearMatMul";

constexpr Rewrite requantizing_rules[] = {
    {"requantisation", "QuantizeLinear(p:FusedConvInteger|FusedMatMulInteger(x, ...), ...)",
     fuse_quantization, quantized_gemms},
    {"quantised residual", "QLinearAdd(" QUANTIZED ", ...)", fuse_quantized_residual, quantized_gemms},
    {"quantised residual", "QLinearAdd(other, scale, zero_point, " QUANTIZED ", ...)",
     fuse_quantized_residual, quantized_gemms},
    {"epilogue's table", "LookUp(" QUANTIZED ")", fuse_table, quantized_gemms},
    {"table of a table", "LookUp(first:LookUp(x))", compose_tables, "lissom::LookUp"},
};
#undef QUANTIZED

}  // namespace

std::span<const Rewrite> requantizing_rewrites() { return requantizing_rules; }

}  // namespace lissom
