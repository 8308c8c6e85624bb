// CDist: the distance from each row of A to each row of B, as |a|^2 - 2ab + |b|^2 in one GEMM.

#include "ops/attention/heads.h"
#include "ops/core/attributes/choice.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

bool takes_root(const Node& node) { return choice_index(node, "metric", "sqeuclidean euclidean") == 1; }

void infer_cdist(Inference& op) {
  takes_root(op.node);
  const Dims& a = dims_of_rank(op, 0, 2);
  check_dims(op, 1, {Dim::unknown(), a[1]});
  op.set_dims(0, {a[0], op.dims(1)[0]});
}

void bind_cdist(Binding& op) {
  const ElementType type = lane_type(op.type(0));
  const Operand a = op.input_as(0, type), b = op.input_as(1, type);
  const Operand axis = op.reshaped(op.scalar(1, ElementType::i64), {1});
  Program program(op);
  Term sum = program.read(op.call("Gemm", {a, b}, {{"alpha", -2.0f}, {"transB", 1}}));
  sum = sum + program.read(op.call("ReduceSumSquare", {a, axis}));
  sum = sum + program.read(op.call("ReduceSumSquare", {b, axis}, {{"keepdims", 0}}));
  sum = apply(Unary::abs, sum);  // rounding may take it below zero
  program.write_output(0, takes_root(op.node) ? apply(Unary::sqrt, sum) : sum);
}

}  // namespace

extern const Operator op_ms_CDist = {
    .name = "CDist",
    .domain = microsoft_domain,
    .inputs = "A:T B:T",
    .outputs = "C:T",
    .types = "T=floats",
    .attributes = "metric:string=sqeuclidean",
    .infer = infer_cdist,
    .bind = bind_cdist,
    .calls = "Gemm ReduceSumSquare",
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
