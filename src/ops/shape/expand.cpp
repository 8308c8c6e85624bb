// Operators that repeat elements. A stride of zero does that without a copy, wherever it can.
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

void infer_expand(Inference& op) {
  if (const std::optional<Dims> sizes = op.read_dims(1)) op.set_dims(0, broadcast(op.dims(0), *sizes));
}

void bind_expand(Binding& op) { op.set_output(0, op.strided_input(0).expanded(op.output_shape(0))); }

Tensor fill_value(const Node& node) {
  if (!node.has("value")) return Tensor::scalar(0.0f);
  const Tensor& value = node.tensor("value");
  check(value.size() == 1, "the value must have one element, but has the shape {}", value.shape());
  return value.reshaped({});
}

void infer_constant_of_shape(Inference& op) {
  const Tensor value = fill_value(op.node);
  op.set_type(0, value.type());
  const std::optional<Dims> sizes = op.read_dims(0);
  if (!sizes) return;
  op.set_dims(0, *sizes);
  const Dim count = product(*sizes);
  if (value.type() == ElementType::i64 && count.known() && count.value() <= max_tracked_values) {
    op.set_values(0, Dims(static_cast<size_t>(count.value()), value.values<int64_t>()[0]));
  }
}

void bind_constant_of_shape(Binding& op) {
  op.set_output(0, op.constant(fill_value(op.node)).expanded(op.output_shape(0)));
}

void infer_tile(Inference& op) {
  const std::optional<Dims> repeats = op.read_dims(1);
  if (!repeats) return op.set_dims(0, unknown_dims(op.rank(0)));
  Dims dims = op.dims(0);
  check(repeats->size() == dims.size(), "the repeats {} must be {} numbers", *repeats, dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    check(may_be_at_most(0, (*repeats)[axis]), "the repeats {} must not be negative", *repeats);
    dims[axis] = dims[axis] * (*repeats)[axis];
  }
  op.set_dims(0, std::move(dims));
}

void bind_tile(Binding& op) {
  const Operand& input = op.strided_input(0);
  const Shape repeats = *op.read_integers(1);
  bool broadcasts = true;
  for (size_t axis = 0; axis < input.rank(); ++axis)
    broadcasts &= repeats[axis] == 1 || input.shape[axis] == 1;
  if (broadcasts) return bind_expand(op);
  const Operand tiles = in_blocks(op.output(0, input.axis_order()), repeats);
  op.copy(tiles, in_blocks(input, Shape(input.rank(), 1)).expanded(tiles.shape));
}

}  // namespace

extern const Operator op_Expand = {
    .name = "Expand",
    .versions = "8 13",
    .inputs = "input:T shape:int64",
    .outputs = "output:T",
    .types = "T=tensors",
    .infer = infer_expand,
    .bind = bind_expand,
    .traits = {.cost = Cost::none, .grows = true},
};

extern const Operator op_ConstantOfShape = {
    .name = "ConstantOfShape",
    .versions = "9 20 21 23 24 25",
    .inputs = "input:T1",
    .outputs = "output:T2",
    .types = "T1=int64 T2=tensors",
    .attributes = "value:tensor?",
    .infer = infer_constant_of_shape,
    .bind = bind_constant_of_shape,
    .traits = {.grows = true},
};

extern const Operator op_Tile = {
    .name = "Tile",
    .versions = "6 13",
    .inputs = "input:T repeats:T1",
    .outputs = "output:T",
    .types = "T=tensors T1=int64",
    .infer = infer_tile,
    .bind = bind_tile,
    .traits = {.grows = true},
};

}  // namespace lissom
