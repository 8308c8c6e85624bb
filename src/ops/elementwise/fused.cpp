// Elementwise: a region of f32 nodes that are all vector operations, run as one program.
#include "graph/graph.h"
#include "ops/core/locality.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

/// Up to this many elements, computing a broadcast value again is quicker than a step of its own.
constexpr int64_t recomputed_elements = 512;

/// The inputs of a part that are its data, and not parameters such as Clip's bounds.
std::span<Edge* const> arguments_of(const Node& part, const VectorOperation& operation) {
  return part.inputs.slice(0, operation.binary == Binary::none ? 1 : 2);
}

/// Declines whatever is wrong, so that the unfused nodes can say it in the model's terms.
void infer_elementwise(Inference& op) {
  const Graph& region = *op.node.unfused;
  std::vector<Dims> dims(region.edges.size());
  for (size_t i = 0; i < region.inputs.size(); ++i) {
    if (!op.guard(op.type(i) == ElementType::f32)) return;
    dims[region.inputs[i]->id] = op.dims(i);
  }
  for (const auto& part : region.nodes) {
    VectorOperation operation;
    if (!op.guard(part->op->as_vector_operation(*part, operation))) return;
    Dims& result = dims[part->outputs[0]->id];
    for (const Edge* argument : arguments_of(*part, operation)) {
      if (argument->constant) dims[argument->id] = to_dims(argument->constant->tensor.shape());
      try {
        result = broadcast(result, dims[argument->id]);
      } catch (const Error&) {
        op.guard(false);
        return;
      }
    }
  }
  op.set_type(0, ElementType::f32);
  op.set_dims(0, std::move(dims[region.outputs[0]->id]));
}

/// What binding has made of an edge of the region.
struct Item {
  Term term;
  Shape shape;
  Operand known;  // if the elements are known while binding
};

void bind_elementwise(Binding& binding) {
  const Graph& region = *binding.node.unfused;
  Program program(binding);
  std::vector<Item> items(region.edges.size());
  for (size_t i = 0; i < region.inputs.size(); ++i) {
    items[region.inputs[i]->id] = {program.raw_input(i), binding.shape(i),
                                   binding.peek_tensor(i) ? binding.strided_input(i) : Operand()};
  }
  for (const auto& edge : region.edges) {
    if (!edge->constant || items[edge->id].term.program) continue;
    const Tensor tensor = converted(edge->constant->tensor, edge->constant->tensor.type());  // aligns it
    const Operand operand = binding.constant(tensor);
    const bool is_number = tensor.size() == 1 && tensor.type() == ElementType::f32;
    items[edge->id] = {
        is_number ? program.constant(tensor.values<float>()[0], tensor.type()) : program.read(operand),
        tensor.shape(), operand};
  }

  for (const auto& part : region.nodes) {
    VectorOperation operation;
    part->op->as_vector_operation(*part, operation);
    Item& result = items[part->outputs[0]->id];
    bool all_known = true;
    for (const Edge* argument : arguments_of(*part, operation)) {
      result.shape = broadcast_shapes(result.shape, items[argument->id].shape);
      all_known &= static_cast<bool>(items[argument->id].known);
    }
    if (all_known) {
      std::vector<Operand> operands;
      for (const Edge* input : part->inputs) operands.push_back(input ? items[input->id].known : Operand());
      result.known = std::move(binding.call(*part, operands)[0]);
      result.term = program.read(result.known);
      continue;
    }
    const int64_t size = element_count(result.shape);
    for (const Edge* argument : arguments_of(*part, operation)) {
      Item& item = items[argument->id];
      if (!item.known && size > recomputed_elements && element_count(item.shape) < size)
        item.term = program.read(program.evaluate(item.term));
    }
    const Term first = items[part->inputs[0]->id].term;
    result.term = operation.binary == Binary::none
                      ? apply(operation.unary, first)
                      : apply(operation.binary, first, items[part->inputs[1]->id].term);
  }
  program.write_output(0, items[region.outputs[0]->id].term);
}

}  // namespace

/// The region is the node's `unfused` graph.
extern const Operator op_Elementwise = {
    .name = "Elementwise",
    .domain = internal_domain,
    .inputs = "inputs:any+",
    .outputs = "Y:float",
    .infer = infer_elementwise,
    .bind = bind_elementwise,
    .locality = &elementwise_locality,
};

}  // namespace lissom
