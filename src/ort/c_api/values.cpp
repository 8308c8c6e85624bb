#include "ort/c_api/values.h"

#include <algorithm>
#include <cstring>

#include "base/types/element_traits.h"
#include "format/tensor_storage.h"
#include "ops/text/dictionary.h"
#include "ort/c_api/hosting.h"
#include "ort/c_api/types.h"

using namespace lissom;
using namespace lissom::ort;

namespace {

bool is_plain(ElementType type) { return type != ElementType::string && bit_width(type) >= 8; }

/// The type of a sequence, map or sparse tensor. The items of a sequence have no common shape.
ValueType container_type(const Value& value) {
  ValueType type = {.kind = value.kind()};
  if (value.kind() == ValueKind::tensor) {
    type.element = value.tensor().type();
  } else if (value.kind() == ValueKind::sparse) {
    type = tensor_type(value.sparse().values().type(), value.sparse().shape());
    type.kind = ValueKind::sparse;
  } else if (value.kind() == ValueKind::map) {
    type.element = value.map_keys().type();
    type.contained = std::make_shared<ValueType>(container_type(value.map_values()));
  } else if (value.kind() == ValueKind::sequence && !value.items().empty()) {
    type.contained = std::make_shared<ValueType>(container_type(value.items().front()));
  }
  return type;
}

}  // namespace

OrtValue::OrtValue() = default;
OrtValue::OrtValue(const OrtValue&) = default;
OrtValue& OrtValue::operator=(const OrtValue&) = default;
OrtValue::~OrtValue() = default;

OrtValue::OrtValue(const Value& value, const ValueType* model_type)
    : kind(value.device() ? ValueKind::tensor : value.kind()) {
  if (kind != ValueKind::tensor) {
    ValueType held = container_type(value);
    if (model_type && model_type->kind == ValueKind::optional) model_type = model_type->contained.get();
    if (kind == ValueKind::sparse) {
      *this = OrtValue(value.sparse().values());
      kind = ValueKind::sparse;
    } else if (model_type && model_type->kind == kind && !held.contained) {
      held = *model_type;
    }
    container = std::make_shared<Container>(Container{value, std::move(held)});
    return;
  }
  const Tensor& source = value.any_tensor();
  memory = session_memory();
  if (value.device()) {
    device = value.device()->shared_from_this();
    memory = &dynamic_cast<const AbiDevice&>(*device).memory;
  } else if (!is_plain(source.type())) {
    *this = OrtValue(default_allocator(), source.type(), source.shape());
    memory = session_memory();
    assign(source);
    return;
  }
  type = source.type();
  shape = source.shape();
  size = static_cast<size_t>(source.size());
  data = const_cast<void*>(source.data());
  owner = source.owner();
}

OrtValue::OrtValue(OrtAllocator* allocator, ElementType element_type, std::span<const int64_t> dimensions)
    : kind(ValueKind::tensor), type(element_type), shape(dimensions) {
  check(type != ElementType::undefined, "a tensor needs an element type");
  const int64_t count = element_count(shape);
  size = static_cast<size_t>(count);
  if (type == ElementType::string) {
    auto texts = std::make_shared<std::vector<std::string>>(size);
    data = texts->data();
    owner = std::move(texts);
    return;
  }
  if (const OrtMemoryInfo* described = allocator->Info ? allocator->Info(allocator) : nullptr)
    memory = described;
  data = allocate_bytes(allocator, stored_size(type, count));
  if (data) owner = std::shared_ptr<void>(data, ReturnTo{allocator});
}

bool OrtValue::is_plain_tensor() const {
  if (kind == ValueKind::tensor && !memory->on_host()) return true;
  return kind == ValueKind::tensor && is_plain(type) &&
         reinterpret_cast<uintptr_t>(data) % std::min<size_t>(size_of(type), 8) == 0;
}

Value OrtValue::borrowed() const {
  if (kind != ValueKind::tensor) return container ? container->value : Value();
  if (!memory->on_host())
    return Value::on_device(Tensor::view(type, shape, data, owner), device ? device : device_with(*memory));
  if (is_plain(type)) return Tensor::view(type, shape, data);
  if (type != ElementType::string) {
    const std::span packed(static_cast<const std::byte*>(data), stored_size(type, element_count(shape)));
    return constant_from_stored(type, shape, packed, nullptr)->tensor.get();
  }
  Tensor views(type, shape);
  std::ranges::copy(strings(), views.values<std::string_view>().begin());
  return views.clone();
}

Value OrtValue::shared() const {
  Value value = borrowed();
  if (value.kind() != ValueKind::tensor || !is_plain(type)) return value;
  return size ? Tensor::view(type, shape, data, owner) : Tensor(type, shape);
}

void OrtValue::assign(const Value& value) {
  if (!tensor().memory->on_host()) return copy_tensor(value, borrowed());
  if (value.device()) return is_plain_tensor() ? copy_tensor(value, borrowed()) : assign(to_host(value));
  const Tensor& source = value.tensor();
  check(tensor().type == source.type() && shape == source.shape(), "a tensor {}{} cannot hold {}{}", type,
        shape, source.type(), source.shape());
  if (type == ElementType::string) {
    std::ranges::copy(source.values<std::string_view>(), strings().begin());
  } else if (size && is_plain(type)) {
    std::memmove(data, source.data(), source.byte_size());
  } else if (size) {
    pack_elements(source, static_cast<std::byte*>(data));
  }
}

const OrtValue& OrtValue::tensor() const {
  check(kind == ValueKind::tensor, "a tensor is needed, but the value's kind is {}", name_of(kind));
  return *this;
}

std::span<std::string> OrtValue::strings() const {
  if (kind != ValueKind::sparse) tensor();
  check(type == ElementType::string, "the tensor holds {}, not strings", type);
  return {static_cast<std::string*>(data), size};
}

namespace lissom::ort {

OrtValue* new_copy(OrtAllocator* allocator, const Value& value) {
  if (value.kind() != ValueKind::tensor) return new OrtValue(value);
  auto copy = std::make_unique<OrtValue>(allocator, value.tensor().type(), value.shape());
  copy->assign(value.tensor());
  return copy.release();
}

void ReleaseValue(OrtValue* value) { delete value; }

void IsTensor(const OrtValue* value, int* out) { *out = value->kind == ValueKind::tensor; }
void IsSparseTensor(const OrtValue* value, int* out) { *out = value->kind == ValueKind::sparse; }
void HasValue(const OrtValue* value, int* out) { *out = value->kind != ValueKind::none; }
void GetValueType(const OrtValue* value, ONNXType* out) { *out = number_of(value->kind); }

void GetTypeInfo(const OrtValue* value, OrtTypeInfo** out) {
  if (value->kind == ValueKind::none) {
    *out = nullptr;
  } else {
    *out = new_type_info(value->container ? value->container->type : tensor_type(value->type, value->shape));
  }
}

void CreateValue(const OrtValue* const* parts, size_t count, ONNXType kind, OrtValue** out) {
  std::vector<Value> items;
  for (const OrtValue* part : pointers(parts, count, "parts")) items.push_back(to_host(part->shared()));
  if (kind == ONNX_TYPE_MAP) {
    check(count == 2, "a map is made of two tensors, its keys and its values, not of {}", count);
    const Tensor& keys = items[0].tensor();
    const Tensor& values = items[1].tensor();
    check(keys.type() == ElementType::i64 || keys.type() == ElementType::string,
          "a map's keys are int64 or strings, not {}", keys.type());
    const Value map = Value::map(keys.reshaped({keys.size()}), values.reshaped({values.size()}));
    const Shape order = key_order(map.map_keys());
    *out = new OrtValue(Value::map(picked(map.map_keys(), order), picked(map.map_values(), order)));
    return;
  }
  check(kind == ONNX_TYPE_SEQUENCE, "only sequences and maps are made of other values");
  check(count > 0, "a sequence needs an item to take its type from");
  const std::string first = to_string(container_type(items[0]));
  for (const Value& item : items) {
    check(item.kind() == ValueKind::tensor || item.kind() == ValueKind::map,
          "a sequence holds tensors or maps, not a {}", name_of(item.kind()));
    const std::string type = to_string(container_type(item));
    check(type == first, "a sequence cannot hold both {} and {}", first, type);
  }
  *out = new OrtValue(Value::sequence(std::move(items)));
}

// ONNX Runtime knows only the opaque types that are compiled into it, and its packages have none.
void CreateOpaqueValue(const char* domain, const char* type, const void*, size_t, OrtValue**) {
  fail(ErrorCode::fail, "there is no opaque type '{}' in the domain '{}'", type, domain);
}

void GetOpaqueValue(const char* domain, const char* type, const OrtValue*, void*, size_t) {
  CreateOpaqueValue(domain, type, nullptr, 0, nullptr);
}

void GetValueCount(const OrtValue* value, size_t* out) {
  check(value->kind == ValueKind::sequence || value->kind == ValueKind::map,
        "a sequence or map is needed, but the value's kind is {}", name_of(value->kind));
  *out = value->kind == ValueKind::map ? 2 : value->container->value.items().size();
}

void GetValue(const OrtValue* value, int index, OrtAllocator* allocator, OrtValue** out) {
  size_t count = 0;
  GetValueCount(value, &count);
  check(index >= 0 && static_cast<size_t>(index) < count, "the {} has {} parts, and none at index {}",
        name_of(value->kind), count, index);
  const Value& whole = value->container->value;
  if (value->kind == ValueKind::map) {
    *out = new_copy(allocator, index == 0 ? whole.map_keys() : whole.map_values());
  } else {
    *out = new_copy(allocator, whole.items()[static_cast<size_t>(index)]);
  }
}

}  // namespace lissom::ort
