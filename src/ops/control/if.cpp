// If is decided at bind: the taken branch becomes part of the plan, and the other is never looked at.
#include "graph/graph.h"
#include "ops/core/binding.h"

namespace lissom {
namespace {

/// Says of an output what holds in both branches.
void join(Inference& op, size_t output, const Inferred& a, const Inferred& b) {
  if (a.type != b.type || a.type == ElementType::undefined) return;
  op.set_type(output, a.type);
  if (!a.dims || !b.dims || a.dims->size() != b.dims->size()) return;
  Dims dims = *a.dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != (*b.dims)[axis]) dims[axis] = Dim::unknown();
  }
  op.set_dims(output, std::move(dims));
}

void infer_if(Inference& op) {
  const Graph& then_branch = op.node.graph("then_branch");
  const Graph& else_branch = op.node.graph("else_branch");
  for (const Graph* branch : {&then_branch, &else_branch}) {
    check(branch->inputs.size() == op.node.capture_count, "a branch cannot have inputs");
    check(branch->outputs.size() == op.output_count(), "a branch has {} outputs, but the node has {}",
          branch->outputs.size(), op.output_count());
  }
  if (op.read_integer(0)) return;  // the branch will speak for itself
  for (size_t i = 0; i < op.output_count(); ++i)
    join(op, i, then_branch.outputs[i]->inferred, else_branch.outputs[i]->inferred);
}

void bind_if(Binding& op) {
  op.splice(op.node.graph(op.read_integer(0) != 0 ? "then_branch" : "else_branch"));
}

}  // namespace

extern const Operator op_If = {
    .name = "If",
    .versions = "1 11 13 16 19 21 23 24 25",
    .inputs = "cond:B",
    .outputs = "outputs:V+",
    .types = "B=bool V~any",
    .attributes = "then_branch:graph else_branch:graph",
    .infer = infer_if,
    .bind = bind_if,
};

}  // namespace lissom
