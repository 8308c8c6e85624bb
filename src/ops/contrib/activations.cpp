// The spellings of GELU and SiLU.

#include "ops/attention/heads.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

void infer_biased(Inference& op) { op.has_input(1) ? broadcast_shape(op) : same_shape(op); }

template <Unary function>
bool is_unbiased(const Node& node, VectorOperation& operation) {
  operation = {.unary = {function, node.has("alpha") ? node.real("alpha") : 0}};
  return node.inputs.size() == 1;
}

void bind_biased(Binding& op) {
  VectorOperation operation;
  op.node.op->as_vector_operation(op.node, operation);
  Program program(op);
  const Term x = program.input(0);
  program.write_output(0, apply(operation.unary, op.has_input(1) ? x + program.input(1) : x));
}

template <Unary function>
constexpr Operator activation(const char* name, const char* inputs, const char* attributes = "") {
  return {.name = name,
          .domain = microsoft_domain,
          .inputs = inputs,
          .outputs = "Y:T",
          .types = "T=floats",
          .attributes = attributes,
          .infer = infer_biased,
          .bind = bind_biased,
          .as_vector_operation = is_unbiased<function>,
          .traits = {.row_inputs = inputs_at<0>}};
}

void infer_split_gelu(Inference& op) {
  check(op.rank(0) > 0, "the input must have rank 1 or more");
  check_dims(op, 1, {op.dims(0).back()});
  Dims dims = op.dims(0);
  check(!dims.back().known() || dims.back().value() % 2 == 0, "a width of {} has no halves", dims.back());
  dims.back() = dims.back() / 2;
  op.set_dims(0, std::move(dims));
}

void bind_split_gelu(Binding& op) {
  const int64_t width = op.shape(1)[0] / 2;
  Program program(op);
  const auto half = [&](size_t input, int64_t start) {
    const Operand part = op.strided_input(input).sliced(op.rank(input) - 1, start, width);
    return program.convert(program.read(part), lane_type(part.type));
  };
  program.write_output(0, (half(0, 0) + half(1, 0)) * apply(Unary::gelu, half(0, width) + half(1, width)));
}

void infer_scaled_silu(Inference& op) {
  check_dims(op, 1, {});
  same_shape(op);
}

void bind_scaled_silu(Binding& op) {
  Program program(op);
  const Term x = program.input(0),
             scaled = op.has_input(1) ? x * program.input(1) : x * op.node.real("alpha");
  program.write_output(0, apply(UnaryOperation{Unary::swish, 1}, scaled));
}

}  // namespace

extern const Operator op_ms_BiasGelu = activation<Unary::gelu>("BiasGelu", "A:T B:T");
extern const Operator op_ms_FastGelu = activation<Unary::gelu_tanh>("FastGelu", "X:T bias:T?");
extern const Operator op_ms_Gelu = activation<Unary::gelu>("Gelu", "X:T");
extern const Operator op_ms_QuickGelu = activation<Unary::swish>("QuickGelu", "X:T", "alpha:float=1.702");

extern const Operator op_ms_ScaledSiLU = {
    .name = "ScaledSiLU",
    .domain = microsoft_domain,
    .inputs = "X:T scale:M?",
    .outputs = "Y:T",
    .types = "T=float|float16|bfloat16 M=float|float16|bfloat16",
    .attributes = "alpha:float=1",
    .infer = infer_scaled_silu,
    .bind = bind_scaled_silu,
};

extern const Operator op_ms_BiasSplitGelu = {
    .name = "BiasSplitGelu",
    .domain = microsoft_domain,
    .inputs = "X:T bias:T",
    .outputs = "Y:T",
    .types = "T=floats",
    .infer = infer_split_gelu,
    .bind = bind_split_gelu,
};

}  // namespace lissom
