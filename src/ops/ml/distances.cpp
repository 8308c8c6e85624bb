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
  static constexpr int64_t swapped_axes[] = {1, 0};
  const ElementType type = lane_type(op.type(0));
  const Operand sides[] = {op.input_as(0, type), op.input_as(1, type).transposed(swapped_axes)};
  Program program(op);
  Term sum = program.read(op.call("MatMul", sides, {}, 1)[0]) * -2;
  for (const int i : {0, 1}) {
    const Operand arguments[] = {sides[i], op.scalar(1 - i, ElementType::i64)};
    sum = sum + program.read(op.call("ReduceSumSquare", arguments, {}, 1)[0]);
  }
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
    .calls = "MatMul ReduceSumSquare",
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
