// The gates around linear attention.

#include "ops/attention/heads.h"
#include "ops/core/attributes/choice.h"
#include "ops/elementwise/formula.h"
#include "ops/recurrent/sequences.h"

namespace lissom {
namespace {

Dim last_dim(const Inference& op) {
  check(op.rank(0) > 0, "the input must have rank 1 or more");
  return op.dims(0).back();
}

/// An input of any shape as one row of f32.
Operand flattened(Binding& op, size_t input) {
  const Operand floats = op.input_as(input, ElementType::f32);
  return op.reshaped(floats, {floats.size()});
}

void infer_attention_gate(Inference& op) {
  for (const size_t input : {1, 2}) {
    check(may_equal(product(op.dims(input)), last_dim(op)),
          "'dt_bias' and 'decay_scale' must have an element for each of {} heads", last_dim(op));
  }
  same_shape(op);
  if (!op.has_output(1)) return;
  check(op.has_input(3), "the output 'beta' needs the input 'b'");
  check_dims(op, 3, op.dims(0));
  op.set_dims(1, op.dims(0));
}

void bind_attention_gate(Binding& op) {
  Program program(op);
  if (op.has_output(1))
    set_converted_output(op, 1, program.evaluate(apply(Unary::sigmoid, program.input(3))));
  if (!op.has_output(0)) return;
  const Term shifted = program.input(0) + program.read(flattened(op, 1));
  program.write_output(0, apply(Unary::softplus, shifted) * program.read(flattened(op, 2)));
}

UnaryOperation gate_activation(const Node& node) {
  return {choice_index(node, "activation", "silu swish sigmoid") < 2 ? Unary::swish : Unary::sigmoid, 1};
}

void infer_gated_norm(Inference& op) {
  gate_activation(op.node);
  const Dim width = last_dim(op), group = product(op.dims(1));
  check(!width.known() || !group.known() || (group != 0 && width.value() % group.value() == 0),
        "a width of {} does not divide into groups of {}", width, group);
  check_dims(op, 2, op.dims(0));
  same_shape(op);
}

void bind_gated_norm(Binding& op) {
  const Operand &x = op.strided_input(0), scale = flattened(op, 1);
  const Operand groups =
      op.reshaped(op.converted(x, ElementType::f32), {x.size() / scale.size(), scale.size()});
  const Operand normalized =
      op.call("RMSNormalization", {groups, scale}, {{"epsilon", op.node.real("epsilon")}});
  Program program(op);
  const Term gate = apply(gate_activation(op.node), program.input(2));
  program.write_output(0, program.read(op.reshaped(normalized, x.shape)) * gate);
}

void infer_gated_add(Inference& op) {
  last_dim(op);
  check_dims(op, 1, op.dims(0));
  Dims gate = op.dims(0);
  gate.back() = op.has_input(3) ? Dim::unknown() : 1;
  check_dims(op, 2, gate);
  same_shape(op);
}

void bind_gated_add(Binding& op) {
  check_runs_on_cpu(!op.has_input(3), "'gate_weight'");
  Program program(op);
  const Term scaled = program.input(1) * program.input(2);
  program.write_output(0, program.input(0) + scaled);
}

}  // namespace

extern const Operator op_ms_LinearAttentionGate = {
    .name = "LinearAttentionGate",
    .domain = microsoft_domain,
    .inputs = "a:T dt_bias:TF decay_scale:TF b:T?",
    .outputs = "decay:T beta:T?",
    .types = "T=float|float16|bfloat16 TF=float",
    .infer = infer_attention_gate,
    .bind = bind_attention_gate,
};

extern const Operator op_ms_GatedRMSNorm = {
    .name = "GatedRMSNorm",
    .domain = microsoft_domain,
    .inputs = "X:T scale:T gate:T",
    .outputs = "Y:T",
    .types = "T=float|float16|bfloat16",
    .attributes = "activation:string=silu epsilon:float=1e-5",
    .infer = infer_gated_norm,
    .bind = bind_gated_norm,
    .calls = "RMSNormalization",
};

extern const Operator op_ms_GatedAdd = {
    .name = "GatedAdd",
    .domain = microsoft_domain,
    .inputs = "X:T Y:T gate:T gate_weight:T?",
    .outputs = "output:T",
    .types = "T=float|float16|bfloat16",
    .infer = infer_gated_add,
    .bind = bind_gated_add,
};

}  // namespace lissom
