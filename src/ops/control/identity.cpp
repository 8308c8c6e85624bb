// Operators that compute nothing.
#include "ops/core/binding.h"

namespace lissom {
namespace {

void infer_identity(Inference& op) {
  if (op.kind(0) != ValueKind::tensor) return;
  same_shape(op);
  if (std::optional<Dims> values = op.peek_dims(0)) op.set_values(0, std::move(*values));
}

void bind_identity(Binding& op) { op.set_output(0, op.strided_input(0)); }

/// Readers make a constant edge of every Constant node, so only its schema is ever used.
void bind_constant(Binding& /*op*/) { fail(ErrorCode::invalid_graph, "it must have one output"); }

}  // namespace

extern const Operator op_Identity = {
    .name = "Identity",
    .versions = "1 13 14 16 19 21 23 24 25",
    .inputs = "input:T@..13 input:V@14..",
    .outputs = "output:T@..13 output:V@14..",
    .types = "T=any@..13 V=any@14..",
    .infer = infer_identity,
    .bind = bind_identity,
    .traits = {.cost = Cost::none},
};

extern const Operator op_Constant = {
    .name = "Constant",
    .versions = "1 9 11 12 13 19 21 23 24 25",
    .outputs = "output:T",
    .types = "T=tensors",
    .attributes =
        "value:tensor? sparse_value:tensor? value_int:int? value_ints:ints? value_float:float? "
        "value_floats:floats? value_string:string? value_strings:strings?",
    .bind = bind_constant,
};

}  // namespace lissom
