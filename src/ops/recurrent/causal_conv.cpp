// CausalConvWithState: a depthwise convolution over the input and the samples before it.

#include <algorithm>

#include "ops/attention/heads.h"
#include "ops/core/attributes/choice.h"
#include "ops/core/part.h"
#include "ops/elementwise/formula.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

enum ConvInput : size_t { samples, weights, bias, past_samples };

int64_t dilation_of(const Node& node) { return node.has("dilation") ? node.integer("dilation") : 1; }
bool has_silu(const Node& node) { return choice_index(node, "activation", "none silu swish") > 0; }

Part convolution(const Node& node, int64_t channels) {
  return {"Conv", {samples, weights, bias}, {{"group", channels}, {"dilations", Shape{dilation_of(node)}}}};
}

void infer_causal_conv(Inference& op) {
  has_silu(op.node);
  const Dims& x = dims_of_rank(op, samples, 3);
  const Dim taps = dims_of_rank(op, weights, 3)[2];
  check(may_be_at_most(1, taps) && dilation_of(op.node) >= 1,
        "the kernel's size and dilation must be positive");
  const Dims state{x[0], x[1], (taps - 1) * dilation_of(op.node)};
  check_dims(op, weights, {x[1], 1, taps});
  check_dims(op, bias, {x[1]});
  check_dims(op, past_samples, state);
  same_shape(op);
  op.set_dims(1, state);
}

std::shared_ptr<const void> prepare_causal_conv(Preparation& op) {
  const Tensor* filters = op.constant(weights);
  if (!filters || filters->rank() != 3 || filters->size() == 0) return nullptr;
  return convolution(op.node, filters->shape()[0]).prepare(op);
}

void bind_causal_conv(Binding& op) {
  const Operand& x = op.strided_input(samples);
  const int64_t history = op.output_shape(1)[2], length = x.shape[2];
  const Operand all =
      op.temporary(x.type, {x.shape[0], x.shape[1], (Dim(history) + length).value()}, channels_last_order(3));
  CopyBatch copies;
  copies.add(all.sliced(2, 0, history),
             op.has_input(past_samples) ? op.strided_input(past_samples) : zero_of(op, x.type));
  copies.add(all.sliced(2, history, length), x);
  copies.emit(op);
  op.set_output(1, all.sliced(2, length, history));
  const Operand y = length == 0 ? x : convolution(op.node, x.shape[1]).bind(op, all);
  if (length == 0 || !has_silu(op.node)) return op.set_output(0, y);
  Program program(op);
  program.write_output(
      0, apply(UnaryOperation{Unary::swish, 1}, program.convert(program.read(y), lane_type(y.type))));
}

}  // namespace

extern const Operator op_CausalConvWithState = {
    .name = "CausalConvWithState",
    .versions = "27 29",
    .inputs = "input:T weight:T bias:T? past_state:T?",
    .outputs = "output:T present_state:T",
    .types = "T=floats",
    .attributes = "activation:string=none dilation:int=1@29..",
    .infer = infer_causal_conv,
    .bind = bind_causal_conv,
    .prepare = prepare_causal_conv,
    .calls = "Conv",
};

}  // namespace lissom
