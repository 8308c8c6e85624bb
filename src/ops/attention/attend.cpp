#include "ops/attention/attend.h"

#include <algorithm>
#include <cmath>

#include "ops/attention/attention_step.h"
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

/// The kernel, which keeps no scores.
Operand attend_in_blocks(Binding& op, const Attending& work) {
  const Shape scores = scores_shape(work);
  const int64_t group = scores[1] / work.k.shape[1];
  const Operand q = f32_rows(op, work.q, 3), k = op.converted(work.k, f32), v = op.converted(work.v, f32);
  Shape order = q.axis_order();
  if (order.back() != 3) order.clear();
  const Operand out = op.temporary(f32, {scores[0], scores[1], scores[2], v.shape[3]}, order);
  const Operand sinks = op.arranged(op.converted(work.sinks, f32));
  Operand bias = op.converted(work.bias, f32);
  if (bias) {
    Shape rows = bias.rank() == 0 ? Shape{1} : bias.shape;
    rows.back() = scores[3];
    bias = f32_rows(op, bias.expanded(rows), rows.size() - 1).expanded(scores);
  }
  const auto strides = [&](size_t axis, int64_t query_steps = 1) {
    return AttentionStrides{.q = q.strides[axis] * query_steps,
                            .k = k.strides[axis],
                            .v = v.strides[axis],
                            .mask = bias ? bias.strides[axis] * query_steps : 0,
                            .out = out.strides[axis] * query_steps,
                            .span = axis == 0,
                            .sink = axis == 1 ? query_steps : 0,
                            .position = axis == 2};
  };
  AttentionRepeat rows{scores[2], strides(2)}, sharers{group, strides(1)};
  // The lone queries of heads that share their keys are the rows of one problem, which reads those once.
  if (rows.count == 1) std::swap(rows, sharers);
  sharers.strides.k = sharers.strides.v = 0;
  rows.strides.k = k.strides[3];
  rows.strides.v = v.strides[2];
  emit_attention(op,
                 {.queries = rows.count,
                  .depth = q.shape[3],
                  .keys = scores[3],
                  .columns = v.shape[3],
                  .row_strides = rows.strides,
                  .k_column_stride = k.strides[2],
                  .v_column_stride = v.strides[3],
                  .repeats = {{scores[0], strides(0)}, {k.shape[1], strides(1, group)}, sharers},
                  .scale = static_cast<float>(*work.scale),
                  .softcap = work.softcap,
                  .left = work.left,
                  .right = work.right,
                  .zero_rows = ZeroRows::masked_out},
                 {q.ref, k.ref, v.ref, bias.ref, out.ref, work.spans.ref, sinks.ref, work.position});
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
  const Operand keys = op.converted(work.k, type).transposed(Shape{0, 1, 3, 2});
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
  result.heads = multiply_heads(op, scores, op.converted(work.v, type));
  return result;
}

}  // namespace

Attended attend(Binding& op, Attending work) {
  const ElementType type = work.precise || work.q.type == f64 || work.v.type == f64 ? f64 : f32;
  Shape shape = scores_shape(work);
  if (element_count(shape) == 0) {
    const Operand scores = op.temporary(type, shape);
    shape[3] = work.v.shape[3];
    return {zero_of(op, type).expanded(shape), scores};
  }
  if (!work.scale) work.scale = 1 / std::sqrt(std::max(1.0, static_cast<double>(work.q.shape[3])));
  work.left = std::min(work.left, unbounded);
  work.right = std::min(work.right, unbounded);
  if (type == f64 || work.kept || work.modify || work.v.size() == 0) return attend_in_stages(op, work, type);
  return {attend_in_blocks(op, work)};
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
