// FusedAttention: Softmax(steps(Q Kt)) V, for attention that a model spells out.
//
// The attributes `steps` and `numbers` list ScoreSteps, and each one that reads a mask takes the next input.

#include <cstddef>
#include <span>
#include <utility>

#include "base/features.h"
#include "ops/attention/attention_step.h"
#include "ops/attention/key_value_cache.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

constexpr size_t first_mask_input = 3;

SmallVector<ScoreStep, 6> score_steps(const Node& node) {
  SmallVector<ScoreStep, 6> steps;
  const std::span<const int64_t> kinds = node.integers("steps");
  for (size_t i = 0; i < kinds.size(); ++i) {
    const ScoreStep step{static_cast<ScoreStep::Kind>(kinds[i]), node.reals("numbers")[i]};
    if (step.kind != ScoreStep::multiply || step.number != 1) steps.push_back(step);
  }
  return steps;
}

std::span<const Dim> batch_of(const Dims& dims) { return dims.slice(0, dims.size() - 2); }

bool may_broadcast(std::span<const Dim> a, std::span<const Dim> b) {
  for (size_t i = 1; i <= a.size() && i <= b.size(); ++i) {
    const Dim x = a[a.size() - i], y = b[b.size() - i];
    if (!may_equal(x, y) && x != Dim(1) && y != Dim(1)) return false;
  }
  return true;
}

void infer_fused_attention(Inference& op) {
  const Dims &q = op.dims(0), &k = op.dims(1), &v = op.dims(2);
  if (!op.guard(q.size() >= 2 && k.size() >= 2 && v.size() >= 2)) return;
  const bool chains = may_equal(q.back(), k[k.size() - 2]) && may_equal(k.back(), v[v.size() - 2]);
  if (!op.guard(chains && k.back() != Dim(0) && may_broadcast(batch_of(q), batch_of(k)))) return;
  Dims scores = broadcast(batch_of(q), batch_of(k));
  if (!op.guard(may_broadcast(scores, batch_of(v)))) return;
  scores = broadcast(scores, batch_of(v));
  scores.push_back(q[q.size() - 2]);
  scores.push_back(k.back());
  size_t mask = first_mask_input;
  for (const ScoreStep step : score_steps(op.node)) {
    if (!step.reads_mask()) continue;
    const ElementType type = step.kind == ScoreStep::add ? ElementType::f32 : ElementType::boolean;
    if (!op.guard(op.type(mask) == type && may_broadcast_to(op.dims(mask), scores))) return;
    ++mask;
  }
  scores.back() = v.back();
  op.set_dims(0, std::move(scores));
}

/// What reads narrow keys or values. Those whose rows are not consecutive are converted instead.
const RowKernels* narrow_kernels_for(Binding& op, Operand& rows) {
  if (rows.strides.back() != 1) rows = op.converted(rows, ElementType::f32);
  return rows.type == ElementType::f32 ? nullptr : linked<narrow_row_kernels>()(rows.type);
}

void bind_fused_attention(Binding& op) {
  using Of = AttentionOperand;
  PerOperand<Operand> operands;
  operands[Of::out] = result_like(op, op.strided_input(0), op.output_shape(0));
  op.set_output(0, operands[Of::out]);
  operands[Of::q] = f32_rows(op, op.strided_input(0), op.rank(0) - 1);
  Operand& k = operands[Of::k] = op.strided_input(1);
  for (Shape* axes : {&k.shape, &k.strides}) std::swap(axes->back(), (*axes)[k.rank() - 2]);
  operands[Of::v] = op.strided_input(2);
  for (size_t i = first_mask_input; i < op.input_count(); ++i)
    operands[Of::mask + i - first_mask_input] = op.strided_input(i);
  AttentionShape shape{.key_rows = {.narrow = narrow_kernels_for(op, k)},
                       .value_rows = {.narrow = narrow_kernels_for(op, operands[Of::v])},
                       .steps = score_steps(op.node),
                       .zero_rows = is_set(op.node, "zero_nan") ? ZeroRows::all : ZeroRows::none};
  emit_attention(op, std::move(shape), std::move(operands));
}

}  // namespace

extern const Operator op_FusedAttention = {
    .name = "FusedAttention",
    .domain = internal_domain,
    .inputs = "Q:T Kt:T V:T masks:M*",
    .outputs = "Y:T",
    .types = "T=float M~float|bool",
    .attributes = "steps:ints numbers:floats zero_nan:int=0",
    .narrow_inputs = "Kt V",
    .infer = infer_fused_attention,
    .bind = bind_fused_attention,
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
