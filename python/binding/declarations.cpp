#include "declarations.h"

#include "convert.h"
#include "ops/core/registry.h"
#include "ops/core/schema.h"

namespace lissom::python {
namespace {

nb::object describe(int64_t number) { return nb::int_(number); }
nb::object describe(float number) { return nb::float_(number); }
nb::object describe(const std::string& text) { return to_str(text); }

/// (name, types, uniform)
nb::object describe(const TypeConstraint& constraint) {
  nb::list types;
  for (int number = 1; number < element_type_count; ++number) {
    const ElementType type = element_type_from(number);
    if (constraint.tensors.contains(type)) types.append(to_str(name_of(type)));
  }
  if (constraint.sequences) types.append("sequence");
  if (constraint.maps) types.append("map");
  if (constraint.sparse) types.append("sparse");
  if (constraint.optionals) types.append("optional");
  return nb::make_tuple(to_str(constraint.name), nb::tuple(types), constraint.uniform);
}

/// (name, the constraint's position, optional, variadic)
nb::object describe(const Parameter& parameter) {
  return nb::make_tuple(to_str(parameter.name), parameter.constraint, parameter.optional, parameter.variadic);
}

nb::object describe(const AttributeRule& rule);

template <class T>
nb::object describe(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(describe(item));
  return list;
}

/// (name, kind, required, default)
nb::object describe(const AttributeRule& rule) {
  const auto describe_default = [](const auto& content) -> nb::object {
    if constexpr (requires { describe(content); }) {
      return describe(content);
    } else {
      return nb::none();
    }
  };
  return nb::make_tuple(
      to_str(rule.name), to_str(name_of(rule.kind)), rule.required,
      rule.default_value ? std::visit(describe_default, rule.default_value->content) : nb::none());
}

nb::list list_operators() {
  nb::list list;
  for (const Operator* op : all_operators()) {
    if (std::string_view(op->domain) != internal_domain)
      list.append(nb::make_tuple(op->domain, op->name, op->versions));
  }
  return list;
}

nb::object describe_schema(const char* domain, const char* name, int opset) {
  const Operator* op = find_operator(domain, name);
  if (!op) return nb::none();
  const Schema& schema = schema_of(*op, opset);
  if (!schema.since) return nb::none();
  return nb::make_tuple(schema.since, describe(schema.constraints), describe(schema.inputs),
                        describe(schema.outputs), describe(schema.attributes));
}

}  // namespace

void define_declarations(nb::module_& module) {
  module.def("operators", list_operators);
  module.def("schema", describe_schema);
}

}  // namespace lissom::python
