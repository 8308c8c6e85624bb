#include "ops/core/part.h"

#include "ops/core/registry.h"
#include "ops/core/schema.h"

namespace lissom {

std::shared_ptr<const void> Part::prepare(Preparation& op) const {
  check_declared_call(op.node, type);
  Edges edges;
  for (const uint32_t i : inputs) edges.push_back(i < op.node.inputs.size() ? op.node.inputs[i] : nullptr);
  Edge* const* output = op.node.outputs.data();
  while (!*output) ++output;  // a node without any is pruned
  const auto part = std::make_shared<Node>(make_node(type, std::move(edges), {*output}, attributes));
  Preparation preparation = op.of_part(*part);
  if (part->op->prepare) part->prepared = part->op->prepare(preparation);
  for (const uint32_t packed : preparation.packed_inputs) op.packed_inputs.push_back(inputs[packed]);
  for (const uint32_t late : preparation.late_inputs) op.late_inputs.push_back(inputs[late]);
  return part;
}

Operand Part::bind(Binding& op, const Operand& first) const {
  std::vector<Operand> arguments;
  for (const uint32_t i : inputs) arguments.push_back(op.strided_input(i));
  if (first) arguments[0] = first;
  const Node* part = op.prepared<Node>();
  if (!part) return std::move(op.call(type, arguments, attributes, 1)[0]);
  return std::move(op.call(*part, std::span(arguments).first(part->inputs.size()))[0]);
}

}  // namespace lissom
