// Operators that keep the elements in order under another shape. All are views where strides allow.
#include <algorithm>

#include "ops/core/binding.h"

namespace lissom {
namespace {

void set_reshaped(Inference& op, Dims dims) {
  op.set_dims(0, std::move(dims));
  if (std::optional<Dims> values = op.peek_dims(0)) op.set_values(0, std::move(*values));
}

void bind_reshaped(Binding& op) { op.set_output(0, op.reshaped(op.strided_input(0), op.output_shape(0))); }

Dim product_without_zeros(Dims dims) {
  std::ranges::replace(dims, Dim(0), Dim(1));
  return product(dims);
}

void infer_reshape(Inference& op) {
  if (op.has_input(1)) check(op.rank(1) == 1, "the target shape must have rank 1, not {}", op.rank(1));
  const std::optional<Dims> requested =
      op.has_input(1) ? op.read_dims(1) : to_dims(op.node.integers("shape"));
  if (!requested) return;
  const Dims& input = op.dims(0);
  const bool zero_copies = !op.node.has("allowzero") || op.node.integer("allowzero") == 0;

  Dims dims = *requested;
  Dim* open = nullptr;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Dim& dim = dims[axis];
    if (!dim.known()) {
      // It may turn out to be 0 or -1, so it says nothing unless it is this very axis of the input.
      if (axis >= input.size() || dim != input[axis]) dim = Dim::unknown();
    } else if (dim == 0 && zero_copies) {
      check(axis < input.size(), "the target shape {} copies an axis that the input lacks", *requested);
      dim = input[axis];
    } else if (dim.value() < 0) {
      check(dim == -1 && !open, "the target shape {} may have one -1, and no other negative size",
            *requested);
      open = &dim;
      dim = 1;
    }
  }
  if (open && !zero_copies && product(dims) == 0) {
    // ONNX Runtime leaves out the zeros of both shapes.
    const bool known = to_numbers(input) && to_numbers(dims);
    *open =
        known ? divide_exactly(product_without_zeros(input), product_without_zeros(dims)) : Dim::unknown();
  } else if (open) {
    check(product(dims) != 0, "the -1 in the target shape {} could be any size", *requested);
    *open = divide_exactly(product(input), product(dims));
  }
  check(may_equal(product(dims), product(input)), "{} elements do not fill the target shape {}",
        product(input), *requested);
  set_reshaped(op, std::move(dims));
}

void infer_flatten(Inference& op) {
  const Dims& input = op.dims(0);
  const int64_t axis = op.node.integer("axis");
  const size_t split = axis == std::ssize(input) ? input.size() : normalize_axis(axis, input.size());
  set_reshaped(op, {product(input.slice(0, split)), product(input.from(split))});
}

void infer_squeeze(Inference& op) {
  const std::optional<Shape> axes = op.read_list("axes", 1);
  if (!axes) return;
  const Dims& input = op.dims(0);
  if (axes->empty() && !to_numbers(input)) return;
  SmallVector<bool, 16> named(input.size(), false);
  for (const int64_t axis : *axes) named[normalize_axis(axis, input.size())] = true;
  Dims dims;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    check(!named[axis] || may_equal(input[axis], 1), "axis {} has size {}, not 1", axis, input[axis]);
    if (axes->empty() ? input[axis] != 1 : !named[axis]) dims.push_back(input[axis]);
  }
  set_reshaped(op, std::move(dims));
}

void infer_unsqueeze(Inference& op) {
  const std::optional<Shape> axes = op.read_list("axes", 1);
  if (!axes) return;
  const Dim* next = op.dims(0).begin();
  Dims dims;
  for (const bool added : axis_flags(*axes, op.rank(0) + axes->size())) dims.push_back(added ? 1 : *next++);
  set_reshaped(op, std::move(dims));
}

}  // namespace

extern const Operator op_Reshape = {
    .name = "Reshape",
    .versions = "1 5 13 14 19 21 23 24 25",
    .inputs = "data:T shape:int64@5..",
    .outputs = "reshaped:T",
    .types = "T=tensors",
    .attributes = "shape:ints?@..4 consumed_inputs:ints?@..4 allowzero:flag=0@14..",
    .infer = infer_reshape,
    .bind = bind_reshaped,
    .traits = {.cost = Cost::none},
};

extern const Operator op_Flatten = {
    .name = "Flatten",
    .versions = "1 9 11 13 21 23 24 25",
    .inputs = "input:T",
    .outputs = "output:T",
    .types = "T=tensors",
    .attributes = "axis:int=1",
    .infer = infer_flatten,
    .bind = bind_reshaped,
    .traits = {.cost = Cost::none},
};

extern const Operator op_Squeeze = {
    .name = "Squeeze",
    .versions = "1 11 13 21 23 24 25",
    .inputs = "data:T axes:int64?@13..",
    .outputs = "squeezed:T",
    .types = "T=tensors",
    .attributes = "axes:ints?@..12",
    .infer = infer_squeeze,
    .bind = bind_reshaped,
    .traits = {.cost = Cost::none},
};

extern const Operator op_Unsqueeze = {
    .name = "Unsqueeze",
    .versions = "1 11 13 21 23 24 25",
    .inputs = "data:T axes:int64@13..",
    .outputs = "expanded:T",
    .types = "T=tensors",
    .attributes = "axes:ints@..12",
    .infer = infer_unsqueeze,
    .bind = bind_reshaped,
    .traits = {.cost = Cost::none},
};

}  // namespace lissom
