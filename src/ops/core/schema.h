// An operator's schema strings, parsed for one opset, and the checks that follow from them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/types/element_traits.h"
#include "graph/node.h"
#include "ops/core/operator.h"

namespace lissom {

struct TypeConstraint {
  std::string_view name;
  TypeSet tensors;
  bool sequences = false;
  bool maps = false;
  bool sparse = false;
  bool optionals = false;  // admits `none`
  bool uniform = true;     // all its values in one node have one type
};

/// When an input may stay float16 or bfloat16 in a node that computes in f32. See Operator::narrow_inputs.
enum class StaysNarrow : uint8_t { never, if_constant, always };

struct Parameter {
  std::string_view name;
  size_t constraint = 0;
  bool optional = false;
  bool variadic = false;
  StaysNarrow stays_narrow = StaysNarrow::never;  // of an input
  std::optional<size_t> state_input;              // of an output: the input that it is the update of
};

struct AttributeRule {
  std::string_view name;
  AttributeKind kind = AttributeKind::integer;
  bool required = false;
  bool is_flag = false;  // an integer of which only 1 means yes
  std::optional<Attribute> default_value;
};

struct Schema {
  /// The opset at which this version of the operator appeared, or 0 if it did not exist yet.
  int since = 0;
  std::vector<TypeConstraint> constraints;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  std::vector<AttributeRule> attributes;
  bool ignores_other_attributes = false;

  // The parameter at a position in a node. A variadic one takes all the remaining positions.
  const Parameter& input(size_t i) const { return i < inputs.size() ? inputs[i] : inputs.back(); }
  const Parameter& output(size_t i) const { return i < outputs.size() ? outputs[i] : outputs.back(); }
};

inline bool is_fp16_or_bf16(ElementType type) {
  return type == ElementType::f16 || type == ElementType::bf16;
}

/// Parsed on first use, and kept for the life of the process.
const Schema& schema_of(const Operator& op, int opset);

/// Checks a node's inputs, outputs and attributes against its operator, and adds the default attributes.
void resolve(Node& node, const Operator& op);

/// A node of Lissom's own making, in the operator's newest version, and resolved. `type` is a name in
/// the default domain, or "domain::Name".
Node make_node(std::string_view type, Edges inputs, Edges outputs, Attributes attributes);

/// Checks the inputs' types as far as they are known, and fills in those that follow for the outputs.
void apply_type_constraints(const Node& node, std::span<const Inferred> inputs, std::span<Inferred> outputs);

}  // namespace lissom
