#include "descriptions.h"

namespace lissom::python {
namespace {

nb::object describe_dimension(const Dimension& dimension) {
  if (dimension.size >= 0) return nb::int_(dimension.size);
  return dimension.name.empty() ? nb::none() : nb::object(to_str(dimension.name));
}

}  // namespace

nb::tuple describe_value(const ValueInfo& info) {
  const ValueType& type = info.type;
  const auto& shape = type.kind == ValueKind::optional && type.contained ? type.contained->shape : type.shape;
  return nb::make_tuple(to_str(info.name), to_str(to_string(type)),
                        shape ? list_of(*shape, describe_dimension) : nb::list());
}

nb::dict describe_metadata(const Metadata& metadata) {
  nb::dict custom;
  for (const auto& [key, value] : metadata.custom) custom[to_str(key)] = to_str(value);
  nb::dict fields;
  fields["producer_name"] = to_str(metadata.producer_name);
  fields["producer_version"] = to_str(metadata.producer_version);
  fields["domain"] = to_str(metadata.domain);
  fields["description"] = to_str(metadata.description);
  fields["graph_name"] = to_str(metadata.graph_name);
  fields["graph_description"] = to_str(metadata.graph_description);
  fields["version"] = metadata.version;
  fields["custom_metadata_map"] = custom;
  return fields;
}

}  // namespace lissom::python
