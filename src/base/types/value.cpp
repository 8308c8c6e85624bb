#include "lissom/value.h"

#include "base/check.h"
#include "lissom/device.h"

namespace lissom {
namespace {

const std::vector<Value>& items_in(const std::shared_ptr<const void>& rest) {
  return *static_cast<const std::vector<Value>*>(rest.get());
}

}  // namespace

std::string_view name_of(ValueKind kind) {
  static constexpr char names[][9] = {"none", "tensor", "sequence", "map", "optional", "device", "sparse"};
  return names[static_cast<int>(kind)];
}

Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

Value::Value(SparseTensor tensor)
    : kind_(ValueKind::sparse), rest_(std::make_shared<const SparseTensor>(std::move(tensor))) {}

Value Value::sequence(std::vector<Value> items) {
  Value value;
  value.kind_ = ValueKind::sequence;
  value.rest_ = std::make_shared<const std::vector<Value>>(std::move(items));
  return value;
}

Value Value::map(Tensor keys, Tensor values) {
  check(keys.rank() == 1 && keys.shape() == values.shape(), "a map cannot pair keys {} with values {}",
        keys.shape(), values.shape());
  std::vector<Value> pair(2);
  pair[0].kind_ = pair[1].kind_ = ValueKind::tensor;
  pair[0].tensor_ = std::move(keys);
  pair[1].tensor_ = std::move(values);
  Value value = sequence(std::move(pair));
  value.kind_ = ValueKind::map;
  return value;
}

Value Value::on_device(Tensor handle, std::shared_ptr<const Device> device) {
  Value value(std::move(handle));
  value.kind_ = ValueKind::device;
  value.rest_ = std::move(device);
  return value;
}

Tensor& Value::tensor() {
  require_kind(ValueKind::tensor);
  return tensor_;
}

const Tensor& Value::tensor() const {
  require_kind(ValueKind::tensor);
  return tensor_;
}

std::span<const Value> Value::items() const {
  require_kind(ValueKind::sequence);
  return items_in(rest_);
}

const Tensor& Value::map_keys() const {
  require_kind(ValueKind::map);
  return items_in(rest_).front().tensor();
}

const Tensor& Value::map_values() const {
  require_kind(ValueKind::map);
  return items_in(rest_).back().tensor();
}

const SparseTensor& Value::sparse() const {
  require_kind(ValueKind::sparse);
  return *static_cast<const SparseTensor*>(rest_.get());
}

const Tensor& Value::any_tensor() const { return kind_ == ValueKind::device ? tensor_ : tensor(); }

const Device* Value::device() const {
  return kind_ == ValueKind::device ? static_cast<const Device*>(rest_.get()) : nullptr;
}

Value Value::clone() const {
  if (kind_ == ValueKind::tensor) return tensor_.clone();
  if (const Device* memory = device()) {
    Value copy = memory->allocate(tensor_.type(), tensor_.shape());
    copy_tensor(*this, copy);
    return copy;
  }
  if (kind_ == ValueKind::sparse) return sparse().clone();
  if (!rest_) return {};
  std::vector<Value> items = items_in(rest_);
  for (Value& item : items) item = item.clone();
  Value copy = sequence(std::move(items));
  copy.kind_ = kind_;
  return copy;
}

void Value::require_kind(ValueKind kind) const {
  check(kind == kind_, "a {} is needed, but the value's kind is {}", name_of(kind), name_of(kind_));
}

std::string to_string(const ValueType& type) {
  const std::string contained = type.contained ? to_string(*type.contained) : "undefined";
  switch (type.kind) {
    case ValueKind::tensor: return format_text("tensor({})", type.element);
    case ValueKind::sparse: return format_text("sparse_tensor({})", type.element);
    case ValueKind::sequence: return format_text("seq({})", contained);
    case ValueKind::map: return format_text("map({},{})", type.element, contained);
    case ValueKind::optional: return format_text("optional({})", contained);
    default: break;
  }
  return "undefined";
}

}  // namespace lissom
