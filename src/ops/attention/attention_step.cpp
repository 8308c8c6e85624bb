#include "ops/attention/attention_step.h"

#include <algorithm>
#include <utility>

#include "kernels/attention/attention.h"

namespace lissom {
namespace {

using Of = AttentionOperand;

/// A mask whose rows are consecutive elements of `type`. What it only repeats is not copied.
Operand mask_rows(Binding& op, Operand mask, ElementType type, int64_t keys) {
  if (mask.rank() == 0) mask = mask.expanded({1});
  for (size_t axis = 0; axis < mask.rank(); ++axis) {
    if (mask.strides[axis] == 0) mask.shape[axis] = 1;
  }
  Shape shape = mask.shape;
  shape.back() = keys;
  mask = op.converted(mask, type).expanded(shape);
  return keys == 1 || mask.strides.back() == 1 ? mask : op.arranged(mask);
}

/// In bytes, along an axis that is counted from the last, which is 1. It is 0 where the operand broadcasts.
int64_t stride_from_end(const Operand& operand, size_t back) {
  if (operand.rank() < back || operand.shape[operand.rank() - back] <= 1 || operand.size() == 0) return 0;
  return operand.strides[operand.rank() - back] * static_cast<int64_t>(size_of(operand.type));
}

AttentionAxis axis_from_end(const PerOperand<Operand>& operands, size_t back) {
  const Shape& result = operands[Of::out].shape;
  AttentionAxis axis{.count = result[result.size() - back]};
  for (size_t i = 0; i < operands.size(); ++i) axis.strides[i] = stride_from_end(operands[i], back);
  return axis;
}

void describe_rows(KeyValueLayout& layout, const Operand& rows, const Operand& recent) {
  layout.stride = stride_from_end(rows, 2);
  layout.element_stride = rows.shape.back() > 1 ? rows.strides.back() : 1;
  if (!recent) return;
  layout.first_recent = rows.shape[rows.rank() - 2] - recent.shape[recent.rank() - 2];
  layout.recent_stride = stride_from_end(recent, 2);
}

/// The lone queries of heads that share their keys become the rows of one problem, which reads those once.
void gather_lone_queries(AttentionShape& shape) {
  for (size_t i = shape.repeats.size(); shape.queries.count == 1 && i-- > 0;) {
    AttentionAxis& repeat = shape.repeats[i];
    if (std::count(repeat.strides.begin(), repeat.strides.begin() + Of::q, 0) < Of::q) continue;
    std::swap(shape.queries, repeat);
    shape.position_step = 0;
  }
}

}  // namespace

void emit_attention(Binding& op, AttentionShape shape, PerOperand<Operand> operands) {
  const Operand &k = operands[Of::k], &out = operands[Of::out];
  shape.depth = operands[Of::q].shape.back();
  shape.keys = k.shape[k.rank() - 2];
  shape.columns = out.shape.back();
  Operand* mask = &operands[Of::mask];
  for (const ScoreStep step : shape.steps) {
    if (!step.reads_mask()) continue;
    *mask = mask_rows(op, *mask, step.kind == ScoreStep::add ? ElementType::f32 : ElementType::boolean,
                      shape.keys);
    ++mask;
  }
  describe_rows(shape.key_rows, k, operands[Of::recent_k]);
  describe_rows(shape.value_rows, operands[Of::v], operands[Of::recent_v]);
  shape.queries = axis_from_end(operands, 2);
  std::fill_n(shape.queries.strides.begin(), Of::q, 0);
  for (size_t back = out.rank(); back > 2; --back) {
    if (out.shape[out.rank() - back] > 1) shape.repeats.push_back(axis_from_end(operands, back));
  }
  gather_lone_queries(shape);

  PerOperand<Ref> refs;
  std::ranges::transform(operands, refs.begin(), &Operand::ref);
  const int threads = op.threads_for(shape.nanoseconds());
  const Attention attention(active_isa(), shape, threads);
  op.step(
      [=, scratch = op.scratch(attention.scratch_bytes())](Run& run) {
        AttentionData data;
        for (size_t i = 0; i < refs.size(); ++i) data[i] = run.data(refs[i]);
        attention.run(data, run.data(scratch),
                      [&](int64_t count, Task task) { run.parallel_for(threads, count, task); });
      },
      shape.flops());
}

Operand result_like(Binding& op, const Operand& q, const Shape& shape) {
  Shape order;
  if (q.rank() == shape.size()) {
    const auto last = static_cast<int64_t>(q.rank() - 1);
    for (const int64_t axis : q.axis_order()) {
      if (axis != last) order.push_back(axis);
    }
    order.push_back(last);
  }
  return op.temporary(ElementType::f32, shape, order);
}

}  // namespace lissom
