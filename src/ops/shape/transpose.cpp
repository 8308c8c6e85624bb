#include "ops/core/binding.h"

namespace lissom {
namespace {

Shape permutation(const Inference& op) {
  const size_t rank = op.rank(0);
  Shape axes = op.node.integers("perm");
  if (!op.node.has("perm")) {
    for (size_t axis = rank; axis-- > 0;) axes.push_back(static_cast<int64_t>(axis));
  }
  check(axes.size() == rank, "perm {} must list all {} axes", axes, rank);
  axis_flags(axes, rank);
  for (int64_t& axis : axes) axis = static_cast<int64_t>(normalize_axis(axis, rank));
  return axes;
}

void infer_transpose(Inference& op) {
  Dims dims;
  for (const int64_t axis : permutation(op)) dims.push_back(op.dims(0)[axis]);
  op.set_dims(0, std::move(dims));
}

void bind_transpose(Binding& op) { op.set_output(0, op.strided_input(0).transposed(permutation(op))); }

}  // namespace

extern const Operator op_Transpose = {
    .name = "Transpose",
    .versions = "1 13 21 23 24 25",
    .inputs = "data:T",
    .outputs = "transposed:T",
    .types = "T=tensors",
    .attributes = "perm:ints?",
    .infer = infer_transpose,
    .bind = bind_transpose,
    .traits = {.cost = Cost::none},
};

}  // namespace lissom
