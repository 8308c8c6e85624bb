#include "ops/attention/attend.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/attention/attention_step.h"
#include "ops/attention/key_value_cache.h"
#include "ops/elementwise/formula.h"
#include "ops/gemm/steps.h"
#include "ops/reduction/reduce.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

using enum ElementType;

Shape scores_shape(const Attending& work) {
  return {work.q.shape[0], work.q.shape[1], work.q.shape[2], work.k.shape[2]};
}

Shape result_shape(const Attending& work) {
  return {work.q.shape[0], work.q.shape[1], work.q.shape[2],
          (work.v_scales ? work.v_scales : work.v).shape[3]};
}

/// [batch, heads, ...] as [batch, heads of K, the heads of Q that share one, ...]. The second axis may also
/// be that of K's heads, or have size 1.
Operand in_groups(Operand heads, int64_t key_heads) {
  const int64_t outer = std::min(heads.shape[1], key_heads), inner = heads.shape[1] / outer;
  heads.shape[1] = inner;
  heads.shape.insert(1, outer);
  heads.strides.insert(1, heads.strides[1] * inner);
  return heads;
}

/// The kernel, which keeps no scores.
Operand attend_in_tiles(Binding& op, const Attending& work) {
  using Of = AttentionOperand;
  const Shape scores = scores_shape(work);
  AttentionShape shape{
      .position = work.position, .left = work.left, .right = work.right, .zero_rows = ZeroRows::masked_out};
  const auto scale = static_cast<float>(*work.scale);
  if (work.softcap > 0) {
    shape.steps = {{ScoreStep::multiply, scale / work.softcap}, {ScoreStep::tanh}};
    shape.steps.push_back({ScoreStep::multiply, work.softcap});
  } else {
    shape.steps = {{ScoreStep::multiply, scale}};
  }
  if (work.bias) shape.steps.push_back({ScoreStep::add});

  PerOperand<Operand> operands;
  for (const bool values : {false, true}) {
    Operand rows = values ? work.v : work.k;
    const RowKernels* const narrow = rows.strides[3] == 1 ? narrow_row_kernels(rows.type) : nullptr;
    const Operand& recent = values ? work.recent_v : work.recent_k;
    const Operand& scales = values ? work.v_scales : work.k_scales;
    (values ? shape.value_rows : shape.key_rows).narrow = narrow;
    operands[Of::k + values] = narrow ? rows : widened_cache(op, rows, scales, recent, f32);
    operands[Of::k_scales + values] = scales;
    if (narrow && recent) operands[Of::recent_k + values] = f32_rows(op, recent, 3);
  }
  const Operand& q = operands[Of::q] = f32_rows(op, work.q, 3);
  Operand out = operands[Of::out] = result_like(op, q, result_shape(work));
  if (work.bias) operands[Of::mask] = work.bias.expanded(scores);
  if (work.spans) operands[Of::span] = op.reshaped(work.spans, {scores[0], 1, 1, 2});
  if (work.sinks) operands[Of::sink] = op.reshaped(op.converted(work.sinks, f32), {1, scores[1], 1, 1});
  for (Operand& operand : operands) {
    if (operand) operand = in_groups(std::move(operand), work.k.shape[1]);
  }
  emit_attention(op, std::move(shape), std::move(operands));
  return out;
}

/// Which keys each query sees, as booleans that broadcast to the scores.
Operand seen_keys(Binding& op, const Attending& work) {
  const int64_t batch = work.spans ? work.q.shape[0] : 1, queries = work.q.shape[2], keys = work.k.shape[2];
  const Operand seen = op.temporary(boolean, {batch, 1, queries, keys});
  op.step([=, seen = seen.ref, spans = work.spans.ref, first = work.position, left = work.left,
           right = work.right](Run& run) {
    bool* next = run.data<bool>(seen);
    for (int64_t row = 0; row < batch * queries; ++row) {
      const KeySpan span = spans ? run.data<KeySpan>(spans)[row / queries] : KeySpan{0, keys};
      const int64_t position = first + span.position + row % queries;
      for (int64_t key = 0; key < keys; ++key)
        *next++ = key < span.count && key >= position - left && key <= position + right;
    }
  });
  return seen;
}

/// Each head of `a` times the head of `b` that it shares.
Operand multiply_heads(Binding& op, const Operand& a, const Operand& b) {
  const int64_t batch = a.shape[0], shared = b.shape[1];
  const Operand product =
      op.call("MatMul", {op.reshaped(a, {batch, shared, a.shape[1] / shared, a.shape[2], a.shape[3]}),
                         op.reshaped(b, {batch, shared, 1, b.shape[2], b.shape[3]})});
  return op.reshaped(product, {batch, a.shape[1], a.shape[2], b.shape[3]});
}

Operand weights_of(Binding& op, const Operand& scores, const Operand& sinks) {
  const AxisSet keys = axis_range(3, 4, 4);
  Program program(op);
  const auto replaced = [](Term x, double old, double value) {
    return select(compare(Comparison::equal, x, number(old, x)), number(value, x), x);
  };
  const Term sink = sinks ? program.read(op.reshaped(op.converted(sinks, scores.type), {sinks.size(), 1, 1}))
                          : program.constant(-HUGE_VAL, scores.type);
  const Term top = replaced(apply(Binary::max, program.read(reduce(op, Reduction::max, scores, keys)), sink),
                            -HUGE_VAL, 0);
  const Operand powers = program.evaluate(apply(Unary::exp, program.read(scores) - top));
  const Term sum = program.read(reduce(op, Reduction::sum, powers, keys)) + apply(Unary::exp, sink - top);
  return program.evaluate(program.read(powers) / replaced(sum, 0, 1));
}

/// With all the scores in memory.
Attended attend_in_stages(Binding& op, const Attending& work, ElementType type) {
  Attended result;
  Program program(op);
  const Operand keys =
      widened_cache(op, work.k, work.k_scales, work.recent_k, type).transposed(Shape{0, 1, 3, 2});
  Term score = program.read(multiply_heads(op, op.converted(work.q, type), keys)) * *work.scale;
  if (work.kept == ScoreStage::scaled) result.scores = program.evaluate(score);
  if (work.softcap > 0) score = apply(Unary::tanh, score / work.softcap) * work.softcap;
  if (work.kept == ScoreStage::capped) result.scores = program.evaluate(score);
  if (work.bias) score = score + program.convert(program.read(work.bias), type);
  const bool hides_keys = work.spans || work.left != unbounded || work.right != unbounded;
  const Operand seen = hides_keys ? seen_keys(op, work) : Operand();
  const auto masked = [&](double unseen) {
    return program.evaluate(seen ? select(program.read(seen), score, number(unseen, score)) : score);
  };

  Operand scores = masked(-HUGE_VAL);
  for (const ScoreStage stage : {ScoreStage::masked, ScoreStage::weights}) {
    if (stage == ScoreStage::weights) scores = weights_of(op, scores, work.sinks);
    if (work.modify) scores = op.converted(work.modify(op, stage, scores), type);
    if (work.kept == stage) result.scores = scores;
  }
  if (work.kept == ScoreStage::masked && work.unseen_score != -HUGE_VAL)
    result.scores = masked(work.unseen_score);
  result.heads = multiply_heads(op, scores, widened_cache(op, work.v, work.v_scales, work.recent_v, type));
  return result;
}

}  // namespace

Attended attend(Binding& op, Attending work) {
  const ElementType type = work.precise || work.q.type == f64 || work.v.type == f64 ? f64 : f32;
  const Shape scores = scores_shape(work);
  if (element_count(scores) == 0)
    return {zero_of(op, type).expanded(result_shape(work)), op.temporary(type, scores)};
  if (!work.scale) work.scale = 1 / std::sqrt(std::max(1.0, static_cast<double>(work.q.shape[3])));
  work.left = std::min(work.left, unbounded);
  work.right = std::min(work.right, unbounded);
  if (type == f64 || work.kept || work.modify || work.v.size() == 0) return attend_in_stages(op, work, type);
  return {attend_in_tiles(op, work)};
}

Operand key_spans(Binding& op, int64_t batch) {
  static_assert(sizeof(KeySpan) == 2 * sizeof(int64_t));
  return op.temporary(i64, {batch, 2});
}

std::optional<double> nonzero_scale(const Node& node) {
  const float scale = node.real("scale");
  return scale == 0 ? std::nullopt : std::optional<double>(scale);
}

}  // namespace lissom
