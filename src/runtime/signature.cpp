#include "runtime/signature.h"

#include <algorithm>

#include "base/check.h"

namespace lissom {
namespace {

std::string describe(const std::vector<Dimension>& shape) {
  std::string text;
  for (const Dimension& dimension : shape) {
    if (!text.empty()) text += ',';
    text += dimension.size >= 0      ? format_text("{}", dimension.size)
            : dimension.name.empty() ? "?"
                                     : dimension.name;
  }
  return '[' + text + ']';
}

void check_shape(std::string_view name, const std::vector<Dimension>& declared, const Shape& shape) {
  if (shape.size() != declared.size()) {
    fail(ErrorCode::invalid_argument, "input '{}' has rank {} (shape {}), but the model takes rank {} ({})",
         name, shape.size(), shape, declared.size(), describe(declared));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (declared[axis].size < 0 || declared[axis].size == shape[axis]) continue;
    fail(ErrorCode::invalid_argument, "input '{}' has size {} on axis {} (shape {}), but the model takes {}",
         name, shape[axis], axis, shape, describe(declared));
  }
}

/// `whole` is false for the items of a sequence, whose declared shapes are only examples. Unless
/// `ranked`, the declaration of a scalar admits any shape.
void check_value(std::string_view name, const ValueType& type, const Value& value, bool whole, bool ranked) {
  if (type.kind == ValueKind::none) return;
  if (type.kind == ValueKind::optional) {
    if (value.kind() != ValueKind::none && type.contained)
      check_value(name, *type.contained, value, whole, ranked);
    return;
  }
  const auto require = [&](bool matches, std::string_view found) {
    if (matches) return;
    fail(ErrorCode::invalid_argument, "input '{}' has type {}, but the model takes {}", name, found,
         to_string(type));
  };
  const auto require_element = [&](ElementType declared, const Tensor& tensor) {
    require(declared == ElementType::undefined || declared == tensor.type(), name_of(tensor.type()));
  };
  check(value.kind() != ValueKind::none, "input '{}' is missing", name);
  require((whole && value.device() ? ValueKind::tensor : value.kind()) == type.kind, name_of(value.kind()));
  if (type.kind == ValueKind::tensor) {
    require_element(type.element, value.any_tensor());
    if (whole && type.shape && (ranked || !type.shape->empty()))
      check_shape(name, *type.shape, value.any_tensor().shape());
  } else if (type.kind == ValueKind::sparse) {
    require_element(type.element, value.sparse().values());
    if (type.shape) check_shape(name, *type.shape, value.sparse().shape());
  } else if (type.kind == ValueKind::map) {
    require_element(type.element, value.map_keys());
    if (type.contained) require_element(type.contained->element, value.map_values());
  } else if (type.contained) {
    for (const Value& item : value.items()) check_value(name, *type.contained, item, false, false);
  }
}

}  // namespace

bool stands_for_scalar(const Value& value, const Edge& input) {
  return input.inferred.dims && input.inferred.dims->empty() && value.kind() == ValueKind::tensor &&
         value.tensor().rank() > 0 && value.tensor().size() == 1;
}

bool fits_scalars(std::span<const Value> inputs, const Graph& graph) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Dims>& dims = graph.inputs[i]->inferred.dims;
    if (dims && dims->empty() && inputs[i].any_tensor().rank() > 0) return false;
  }
  return true;
}

void check_input(const ValueInfo& declared, const Edge& input, const Value& value) {
  check_value(declared.name, declared.type, value, true, input.inferred.dims.has_value());
}

NameIndex::NameIndex(std::span<const ValueInfo> declared, const char* role)
    : declared_(declared), role_(role) {
  for (size_t i = 0; i < declared.size(); ++i) positions_.try_emplace(declared[i].name, i);
}

size_t NameIndex::position_of(std::string_view name) const {
  if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
  std::string names;
  for (const ValueInfo& info : declared_) append_item(names, format_text("'{}'", info.name));
  fail(ErrorCode::invalid_argument, "the model has no {} '{}': its {}s are {}", role_, name, role_,
       names.empty() ? "none" : names);
}

}  // namespace lissom
