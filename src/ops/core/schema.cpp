#include "ops/core/schema.h"

#include <algorithm>

#include "base/check.h"
#include "base/features.h"

namespace lissom {
namespace {

void check_arity(std::span<Edge* const> edges, const std::vector<Parameter>& parameters, const char* what) {
  const bool open_ended = !parameters.empty() && parameters.back().variadic;
  check(open_ended || edges.size() <= parameters.size(), "it has {} {}s, but the operator has at most {}",
        edges.size(), what, parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool present = i < edges.size() && edges[i];
    check(present || parameters[i].optional || (parameters[i].variadic && i < edges.size()),
          "the {} '{}' is missing", what, parameters[i].name);
  }
}

void complete_attributes(Node& node, const Schema& schema) {
  if (schema.ignores_other_attributes) {
    std::erase_if(node.attributes, [&](const Attribute& attribute) {
      return std::ranges::count(schema.attributes, attribute.name, &AttributeRule::name) == 0;
    });
  }
  for (Attribute& attribute : node.attributes) {
    const auto rule = std::ranges::find(schema.attributes, attribute.name, &AttributeRule::name);
    if (rule == schema.attributes.end()) {
      // ONNX reserves names that start with two underscores for tools' own notes.
      check(attribute.name.starts_with("__"), "the operator has no attribute '{}' at opset {}",
            attribute.name, node.opset);
    } else {
      check(attribute.kind() == rule->kind, "the attribute '{}' must be of kind {}, not {}", attribute.name,
            name_of(rule->kind), name_of(attribute.kind()));
      if (rule->is_flag && node.integer(attribute.name) != 1) attribute = {rule->name, int64_t{0}};
    }
  }
  for (const AttributeRule& rule : schema.attributes) {
    if (node.has(rule.name)) continue;
    check(!rule.required, "the attribute '{}' is missing", rule.name);
    if (rule.default_value) node.attributes.push_back(*rule.default_value);
  }
}

bool admits(const TypeConstraint& constraint, const Inferred& inferred) {
  switch (inferred.kind) {
    case ValueKind::tensor:
      return inferred.type == ElementType::undefined ? !constraint.tensors.empty()
                                                     : constraint.tensors.contains(inferred.type);
    case ValueKind::sequence: return constraint.sequences;
    case ValueKind::map: return constraint.maps;
    case ValueKind::sparse: return constraint.sparse;
    default: return true;
  }
}

}  // namespace

void resolve(Node& node, const Operator& op) {
  const Schema& schema = schema_of(op, node.opset);
  check(schema.since > 0, "the operator does not exist at opset {}: its versions are {}", node.opset,
        op.versions);
  const auto own_inputs = node.inputs.slice(0, node.inputs.size() - node.capture_count);
  check_arity(own_inputs, schema.inputs, "input");
  check_arity(node.outputs, schema.outputs, "output");
  if (!schema.inputs.empty() && schema.inputs.back().variadic && !schema.inputs.back().optional) {
    for (size_t i = schema.inputs.size() - 1; i < own_inputs.size(); ++i) {
      check(own_inputs[i], "input {} is missing", i);
    }
  }
  complete_attributes(node, schema);
  node.op = &op;
  node.schema = &schema;
}

Node make_node(std::string_view type, Edges inputs, Edges outputs, Attributes attributes) {
  Node node{.opset = newest_opset,
            .inputs = std::move(inputs),
            .outputs = std::move(outputs),
            .attributes = std::move(attributes),
            .mixed_precision = true};
  const size_t colons = type.find("::");
  if (colons != std::string_view::npos) node.domain = type.substr(0, colons);
  node.type = colons == std::string_view::npos ? type : type.substr(colons + 2);
  while (!node.inputs.empty() && !node.inputs.back()) node.inputs.pop_back();
  const Operator* op = find_operator(node.domain, node.type);
  if (!op) fail(ErrorCode::not_implemented, "it needs the operator {}, which this build lacks", type);
  note_use(type);
  resolve(node, *op);
  return node;
}

void apply_type_constraints(const Node& node, std::span<const Inferred> inputs, std::span<Inferred> outputs) {
  const Schema& schema = *node.schema;
  SmallVector<ElementType, 16> bound(schema.constraints.size(), ElementType::undefined);
  // Inputs that stay narrow decide a constraint's type only if no other input does.
  SmallVector<ElementType, 16> narrow = bound;
  for (size_t i = 0; i < inputs.size() - node.capture_count; ++i) {
    const Inferred& input = inputs[i];
    const Parameter& parameter = schema.input(i);
    const TypeConstraint& constraint = schema.constraints[parameter.constraint];
    if (node.mixed_precision && parameter.stays_narrow != StaysNarrow::never && is_fp16_or_bf16(input.type)) {
      if (constraint.uniform) narrow[parameter.constraint] = input.type;
      continue;
    }
    check(admits(constraint, input), "the input '{}' cannot be of type {}", parameter.name,
          input.type == ElementType::undefined ? name_of(input.kind) : name_of(input.type));
    if (!constraint.uniform || input.type == ElementType::undefined) continue;
    ElementType& type = bound[parameter.constraint];
    check(type == ElementType::undefined || type == input.type,
          "the input '{}' is of type {}, but an earlier input makes it {}", parameter.name, input.type, type);
    type = input.type;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Parameter& parameter = schema.output(i);
    const TypeConstraint& constraint = schema.constraints[parameter.constraint];
    const size_t state = parameter.state_input.value_or(inputs.size());
    ElementType type = state < inputs.size() ? inputs[state].type : ElementType::undefined;
    if (type == ElementType::undefined) type = bound[parameter.constraint];
    if (type == ElementType::undefined) type = narrow[parameter.constraint];
    const bool always_tensor = !constraint.sequences && !constraint.maps && !constraint.optionals;
    if (!always_tensor && type == ElementType::undefined) continue;
    outputs[i].kind = ValueKind::tensor;
    outputs[i].type = type == ElementType::undefined ? constraint.tensors.only() : type;
  }
}

}  // namespace lissom
