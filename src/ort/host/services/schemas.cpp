// The operators' schemas, as plug-ins read them to register their kernels.
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ops/core/schema.h"
#include "ort/c_api/slots.h"

struct OrtOpSchemaTypeConstraint {
  std::string name;
  std::vector<std::string> types;
  std::vector<const char*> listed_types;
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
};

struct OrtOpSchema {
  struct Parameter {
    std::string name;
    const OrtOpSchemaTypeConstraint* constraint;  // null if its type is fixed
  };

  int since;
  std::vector<OrtOpSchemaTypeConstraint> constraints;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
};

namespace lissom::ort {
namespace {

/// In ONNX's spelling. Lissom's schemas do not say what a sequence, map or optional holds, so all is listed.
std::vector<std::string> allowed_types(const TypeConstraint& constraint) {
  std::vector<std::string> names;
  for (int number = 1; number < element_type_count; ++number) {
    const ElementType type = element_type_from(number);
    const auto add = [&](bool admitted, const char* pattern) {
      if (admitted) names.push_back(format_text(pattern, type));
    };
    add(constraint.tensors.contains(type), "tensor({})");
    add(constraint.sparse, "sparse_tensor({})");
    add(constraint.sequences, "seq(tensor({}))");
    add(constraint.optionals, "optional(tensor({}))");
    add(constraint.optionals, "optional(seq(tensor({})))");
    add(constraint.maps, "map(int64, {})");
    add(constraint.maps, "map(string, {})");
    add(constraint.sequences && type == ElementType::f32, "seq(map(int64, {}))");
    add(constraint.sequences && type == ElementType::f32, "seq(map(string, {}))");
  }
  return names;
}

/// A set of types that stands in place of a constraint's name is in lower case.
bool is_named(const TypeConstraint& constraint) { return constraint.name[0] < 'a'; }

std::unique_ptr<OrtOpSchema> describe_schema(const Schema& schema) {
  auto described = std::make_unique<OrtOpSchema>(OrtOpSchema{schema.since});
  described->constraints.reserve(schema.constraints.size());  // parameters point to them
  std::vector<OrtOpSchemaTypeConstraint*> named;
  for (const TypeConstraint& constraint : schema.constraints) {
    OrtOpSchemaTypeConstraint* own = is_named(constraint) ? &described->constraints.emplace_back() : nullptr;
    named.push_back(own);
    if (!own) continue;
    own->name = constraint.name;
    own->types = allowed_types(constraint);
    for (const std::string& type : own->types) own->listed_types.push_back(type.c_str());
  }
  for (const bool inputs : {true, false}) {
    std::vector<OrtOpSchema::Parameter>& list = inputs ? described->inputs : described->outputs;
    for (const Parameter& parameter : inputs ? schema.inputs : schema.outputs) {
      OrtOpSchemaTypeConstraint* own = named[parameter.constraint];
      if (own) (inputs ? own->inputs : own->outputs).push_back(list.size());
      list.push_back({std::string(parameter.name), own});
    }
  }
  return described;
}

template <class T>
const T& schema_entry(const std::vector<T>& list, size_t index) {
  check(index < list.size(), "the index {} is out of range: there are {}", index, list.size());
  return list[index];
}

}  // namespace

void GetOpSchema(const char* name, int opset, const char* domain, OrtOpSchema** out) {
  const std::string_view asked = domain;
  const Operator* op =
      asked == internal_domain ? nullptr : find_operator(asked == "ai.onnx" ? "" : asked, name);
  *out = op && schema_of(*op, opset).since ? describe_schema(schema_of(*op, opset)).release() : nullptr;
}

void ReleaseOpSchema(OrtOpSchema* schema) { delete schema; }

void OpSchema_GetSinceVersion(const OrtOpSchema* schema, int* out) { *out = schema->since; }
void OpSchema_GetNumInputs(const OrtOpSchema* schema, size_t* out) { *out = schema->inputs.size(); }
void OpSchema_GetNumOutputs(const OrtOpSchema* schema, size_t* out) { *out = schema->outputs.size(); }

void OpSchema_GetInputName(const OrtOpSchema* schema, size_t index, const char** out) {
  *out = schema_entry(schema->inputs, index).name.c_str();
}

void OpSchema_GetOutputName(const OrtOpSchema* schema, size_t index, const char** out) {
  *out = schema_entry(schema->outputs, index).name.c_str();
}

void OpSchema_GetInputTypeConstraint(const OrtOpSchema* schema, size_t index,
                                     const OrtOpSchemaTypeConstraint** out) {
  *out = schema_entry(schema->inputs, index).constraint;
}

void OpSchema_GetOutputTypeConstraint(const OrtOpSchema* schema, size_t index,
                                      const OrtOpSchemaTypeConstraint** out) {
  *out = schema_entry(schema->outputs, index).constraint;
}

void OpSchema_GetTypeConstraintCount(const OrtOpSchema* schema, size_t* out) {
  *out = schema->constraints.size();
}

void OpSchema_GetTypeConstraint(const OrtOpSchema* schema, size_t index,
                                const OrtOpSchemaTypeConstraint** out) {
  *out = &schema_entry(schema->constraints, index);
}

void OpSchemaTypeConstraint_GetTypeParamName(const OrtOpSchemaTypeConstraint* constraint, const char** out) {
  *out = constraint->name.c_str();
}

void OpSchemaTypeConstraint_GetAllowedTypes(const OrtOpSchemaTypeConstraint* constraint,
                                            const char* const** out, size_t* count) {
  *out = constraint->listed_types.data();
  *count = constraint->listed_types.size();
}

void OpSchemaTypeConstraint_GetInputIndices(const OrtOpSchemaTypeConstraint* constraint, const size_t** out,
                                            size_t* count) {
  *out = constraint->inputs.data();
  *count = constraint->inputs.size();
}

void OpSchemaTypeConstraint_GetOutputIndices(const OrtOpSchemaTypeConstraint* constraint, const size_t** out,
                                             size_t* count) {
  *out = constraint->outputs.data();
  *count = constraint->outputs.size();
}

}  // namespace lissom::ort
