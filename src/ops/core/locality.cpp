#include "ops/core/locality.h"

#include <algorithm>

#include "graph/graph.h"
#include "kernels/elementwise/vector_operation.h"
#include "ops/core/operator.h"

namespace lissom {
namespace {

bool has_constants_that_fit_each_tile(const Inference& op) {
  const size_t rank = op.inferred_outputs(0).dims->size();
  const auto fits = [&](const Edge* edge) {
    if (!edge || !edge->constant) return true;
    const Shape& shape = edge->constant->tensor.shape();
    return broadcast_size(shape, 0, rank) == 1 && broadcast_size(shape, 2, rank) == 1;
  };
  const Node& node = op.node;
  return std::ranges::all_of(node.inputs, fits) &&
         (!node.unfused || std::ranges::all_of(node.unfused->edges, fits, [](auto& e) { return e.get(); }));
}

}  // namespace

const Locality elementwise_locality = {.holds = has_constants_that_fit_each_tile};

const Locality* locality_of(const Node& node) {
  if (node.op->locality) return node.op->locality;
  VectorOperation operation;
  const bool is_vector = node.op->as_vector_operation && node.op->as_vector_operation(node, operation);
  // Before opset 7, that attribute aligned the inputs in another way.
  return is_vector && !node.has("broadcast") ? &elementwise_locality : nullptr;
}

int64_t broadcast_size(const Shape& shape, size_t axis, size_t rank) {
  return axis + shape.size() >= rank ? shape[axis + shape.size() - rank] : 1;
}

}  // namespace lissom
