// Operators that report sizes. Their rules give the whole result, so they have nothing to bind.
#include <algorithm>

#include "ops/core/binding.h"

namespace lissom {
namespace {

void infer_shape(Inference& op) {
  const Dims& dims = op.dims(0);
  const int64_t rank = std::ssize(dims);
  const auto bound = [&](const char* attribute, int64_t absent) {
    const int64_t axis = op.node.has(attribute) ? op.node.integer(attribute) : absent;
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  op.set_dims(0, {end - start});
  op.set_values(0, dims.slice(start, end));
}

void infer_size(Inference& op) {
  op.set_dims(0, {});
  op.set_values(0, {product(op.dims(0))});
}

}  // namespace

extern const Operator op_Shape = {
    .name = "Shape",
    .versions = "1 13 15 19 21 23 24 25",
    .inputs = "data:T",
    .outputs = "shape:T1",
    .types = "T=tensors T1=int64",
    .attributes = "start:int=0@15.. end:int?@15..",
    .infer = infer_shape,
    .traits = {.family = Family::shape_query, .cost = Cost::none},
};

extern const Operator op_Size = {
    .name = "Size",
    .versions = "1 13 19 21 23 24 25",
    .inputs = "data:T",
    .outputs = "size:T1",
    .types = "T=tensors T1=int64",
    .infer = infer_size,
    .traits = {.family = Family::shape_query, .cost = Cost::none},
};

}  // namespace lissom
