// UnfoldTensor: slices at even steps along an axis, as a view in which they may overlap.

#include "ops/attention/heads.h"

namespace lissom {
namespace {

size_t unfolded_axis(const Inference& op) { return normalize_axis(op.node.integer("dim"), op.rank(0)); }

void infer_unfold_tensor(Inference& op) {
  const int64_t size = op.node.integer("size"), step = positive_attribute(op.node, "step");
  Dims dims = op.dims(0);
  Dim& length = dims[unfolded_axis(op)];
  check(size >= 0 && may_be_at_most(size, length), "size is {}, but must lie in [0, {}]", size, length);
  length = (length - size) / step + 1;
  dims.push_back(size);
  op.set_dims(0, std::move(dims));
}

void bind_unfold_tensor(Binding& op) {
  const size_t axis = unfolded_axis(op);
  Operand view = op.strided_input(0);
  view.shape = op.output_shape(0);
  view.strides.push_back(int64_t{view.strides[axis]});
  if (view.shape[axis] > 1) view.strides[axis] *= op.node.integer("step");
  op.set_output(0, std::move(view));
}

}  // namespace

extern const Operator op_ms_UnfoldTensor = {
    .name = "UnfoldTensor",
    .domain = microsoft_domain,
    .inputs = "input:T",
    .outputs = "output:T",
    .types = "T=tensors",
    .attributes = "dim:int=-1 size:int step:int=1",
    .infer = infer_unfold_tensor,
    .bind = bind_unfold_tensor,
    .traits = {.cost = Cost::none, .grows = true},
};

}  // namespace lissom
