// FusedAttention: Softmax(scale * Q Kt + mask) V.

#include "ops/attention/attention_step.h"
#include "ops/gemm/steps.h"

namespace lissom {
namespace {

constexpr size_t mask_input = 3;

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
  if (op.has_input(mask_input) && !op.guard(may_broadcast_to(op.dims(mask_input), scores))) return;
  scores.back() = v.back();
  op.set_dims(0, std::move(scores));
}

/// The order of Q's axes with the last innermost, so that heads split from one matrix join into one again.
Shape output_order(const Operand& q, size_t rank) {
  if (q.rank() != rank) return {};
  const auto last = static_cast<int64_t>(rank - 1);
  Shape order;
  for (const int64_t axis : q.axis_order()) {
    if (axis != last) order.push_back(axis);
  }
  order.push_back(last);
  return order;
}

void bind_fused_attention(Binding& op) {
  const Shape result = op.output_shape(0);
  const size_t last = result.size() - 1;
  const auto stacked = [&](const Operand& operand, int64_t rows, int64_t columns) {
    Shape shape = result;
    shape[last - 1] = rows;
    shape[last] = columns;
    return operand.expanded(shape);
  };
  AttentionShape shape{.queries = result[last - 1],
                       .depth = op.shape(0).back(),
                       .keys = op.shape(1).back(),
                       .columns = result[last]};
  const Operand out = op.output(0, output_order(op.strided_input(0), result.size()));
  const Operand q = stacked(f32_rows(op, op.strided_input(0), op.rank(0) - 1), shape.queries, shape.depth);
  const Operand k = stacked(op.strided_input(1), shape.depth, shape.keys);
  const Operand v = stacked(op.strided_input(2), shape.keys, shape.columns);
  Operand mask = op.strided_input(mask_input);
  if (mask) {
    Shape rows = mask.rank() == 0 ? Shape{1} : mask.shape;
    rows.back() = shape.keys;
    mask = stacked(f32_rows(op, mask.expanded(rows), rows.size() - 1), shape.queries, shape.keys);
  }

  const auto strides = [&](size_t axis) {
    return AttentionStrides{q.strides[axis], k.strides[axis], v.strides[axis], mask ? mask.strides[axis] : 0,
                            out.strides[axis]};
  };
  for (size_t axis = 0; axis + 1 < last; ++axis) {
    if (result[axis] > 1) shape.repeats.push_back({result[axis], strides(axis)});
  }
  shape.row_strides = strides(last - 1);
  shape.k_column_stride = k.strides[last];
  shape.v_column_stride = v.strides[last];
  shape.scale = op.node.real("scale");
  shape.zero_rows = is_set(op.node, "zero_nan") ? ZeroRows::all : ZeroRows::none;
  emit_attention(op, shape, {q.ref, k.ref, v.ref, mask.ref, out.ref});
}

}  // namespace

extern const Operator op_FusedAttention = {
    .name = "FusedAttention",
    .domain = internal_domain,
    .inputs = "Q:T Kt:T V:T mask:T?",
    .outputs = "Y:T",
    .types = "T=float",
    .attributes = "scale:float=1 zero_nan:int=0",
    .infer = infer_fused_attention,
    .bind = bind_fused_attention,
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
