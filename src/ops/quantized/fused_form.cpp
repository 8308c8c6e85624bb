#include "ops/quantized/fused_form.h"

#include "kernels/quantize/int8_elementwise.h"
#include "ops/gemm/steps.h"
#include "ops/quantized/quant_params.h"

namespace lissom {
namespace {

IntegerTerms fused_terms(Binding& op) {
  return {.a_zero_point = op.strided_input(fused_input::a_zero_point),
          .a_scale = op.strided_input(fused_input::a_scale),
          .b_zero_point = op.strided_input(fused_input::b_zero_point),
          .b_scale = op.strided_input(fused_input::b_scale),
          .bias = op.strided_input(fused_input::bias),
          .residual = op.strided_input(fused_input::residual)};
}

}  // namespace

void guard_fused_integers(Inference& op) {
  if (op.node.has("to")) op.set_type(0, static_cast<ElementType>(op.node.integer("to")));
  const Dims& result = *op.inferred_outputs(0).dims;
  op.guard(
      (!op.has_input(fused_input::a_scale) ||
       may_broadcast_to(op.dims(fused_input::a_scale), Dims(result.size(), 1))) &&
      (!op.has_input(fused_input::residual) || may_broadcast_to(op.dims(fused_input::residual), result)));
}

IntegerTerms real_result_terms(Binding& op) {
  IntegerTerms terms = fused_terms(op);
  terms.fixed.activation = {static_cast<Unary>(op.node.integer("activation")), op.node.real("alpha"),
                            op.node.real("beta")};
  return terms;
}

IntegerTerms requantizing_terms(Binding& op) {
  const Node& node = op.node;
  IntegerTerms terms = fused_terms(op);
  terms.fixed.requantize = kernels<Int8ElementwiseKernels>().requantize;
  terms.fixed.requantization = {
      quant_params_in(node, "product"), quant_params_in(node, "residual"), quant_params_in(node, "sum"),
      node.has("table") ? reinterpret_cast<const uint8_t*>(node.text("table").data()) : nullptr};
  return terms;
}

int64_t arrange_residual(Binding& op, Operand& residual, const Operand& out, std::span<const int64_t> order) {
  if (!residual) return 0;
  residual = residual.expanded(out.shape);
  const size_t columns_axis = order.empty() ? out.rank() - 1 : order.back();
  const int64_t columns = out.shape[columns_axis];
  Operand row = residual;
  for (size_t axis = 0; axis < row.rank(); ++axis) {
    if (axis != columns_axis && row.strides[axis] == 0) row.shape[axis] = 1;
  }
  const bool is_one_row = row.size() == columns;
  residual = op.arranged(is_one_row ? row : residual, order);
  if (is_one_row) return 0;
  // Each element is read just before the result's own is written, but the factors are read again and again.
  const auto is_factor = [&](size_t input) {
    return op.strided_input(input).ref.buffer == residual.ref.buffer;
  };
  if (!is_factor(fused_input::a) && !is_factor(fused_input::b)) op.allow_in_place(out, residual);
  return columns;
}

}  // namespace lissom
