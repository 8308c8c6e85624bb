#include "ort/c_api/types.h"

#include <algorithm>

namespace lissom::ort {
namespace {

OrtTypeInfo& mutable_type(void* info) { return *static_cast<OrtTypeInfo*>(info); }
const OrtTypeInfo& type_of(const void* info) { return *static_cast<const OrtTypeInfo*>(info); }

/// The same object as information of its kind, or null if it is of another.
template <class Info>
const Info* cast(const OrtTypeInfo* type, ValueKind kind) {
  return type->kind == kind ? reinterpret_cast<const Info*>(type) : nullptr;
}

OrtTypeInfo* new_contained(const ValueType& type) {
  return new_type_info(type.contained ? *type.contained : ValueType());
}

std::span<const Dimension> dimensions(const OrtTensorTypeAndShapeInfo* info) {
  const auto& shape = type_of(info).shape;
  return shape ? *shape : std::span<const Dimension>();
}

/// The shape, lengthened to `rank` if it is shorter.
std::vector<Dimension>& lengthened(OrtTensorTypeAndShapeInfo* info, size_t rank) {
  auto& shape = mutable_type(info).shape;
  if (!shape) shape.emplace();
  if (shape->size() < rank) shape->resize(rank);
  return *shape;
}

}  // namespace

ElementType element_type(ONNXTensorElementDataType number) {
  switch (number) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2: return ElementType::u2;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2: return ElementType::i2;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0: return ElementType::f8e8m0;
    default:
      check(number >= 0 && number < ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2, "{} is no element type", +number);
      return static_cast<ElementType>(number);
  }
}

ONNXTensorElementDataType number_of(ElementType type) {
  switch (type) {
    case ElementType::u2: return ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;
    case ElementType::i2: return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2;
    case ElementType::f8e8m0: return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0;
    default:
      return static_cast<ONNXTensorElementDataType>(type <= ElementType::f4e2m1 ? type : ElementType());
  }
}

ONNXType number_of(ValueKind kind) {
  if (kind == ValueKind::sparse) return ONNX_TYPE_SPARSETENSOR;
  return kind == ValueKind::optional ? ONNX_TYPE_OPTIONAL : static_cast<ONNXType>(kind);
}

ValueType tensor_type(ElementType element, std::span<const int64_t> shape) {
  ValueType type = {ValueKind::tensor, element, std::vector<Dimension>(shape.size())};
  for (size_t axis = 0; axis < shape.size(); ++axis) (*type.shape)[axis].size = shape[axis];
  return type;
}

ValueType proven_type(const Inferred& inferred) {
  if (!inferred.dims)
    return {inferred.kind == ValueKind::none ? ValueKind::tensor : inferred.kind, inferred.type};
  Shape shape;
  for (const Dim dim : *inferred.dims) shape.push_back(dim.known() ? dim.value() : -1);
  return tensor_type(inferred.type, shape);
}

OrtTypeInfo* new_type_info(ValueType type) { return new OrtTypeInfo{std::move(type)}; }

OrtTensorTypeAndShapeInfo* new_tensor_info(ValueType type) {
  return reinterpret_cast<OrtTensorTypeAndShapeInfo*>(new_type_info(std::move(type)));
}

const ValueType& type_in(const OrtTensorTypeAndShapeInfo* info) { return type_of(info); }

void ReleaseTypeInfo(OrtTypeInfo* type) { delete type; }
void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo* info) { ReleaseTypeInfo(&mutable_type(info)); }
void ReleaseMapTypeInfo(OrtMapTypeInfo* info) { ReleaseTypeInfo(&mutable_type(info)); }
void ReleaseSequenceTypeInfo(OrtSequenceTypeInfo* info) { ReleaseTypeInfo(&mutable_type(info)); }

void GetOnnxTypeFromTypeInfo(const OrtTypeInfo* type, ONNXType* out) { *out = number_of(type->kind); }

void GetDenotationFromTypeInfo(const OrtTypeInfo*, const char** const out, size_t* length) {
  *out = "";
  *length = 0;
}

void CastTypeInfoToTensorInfo(const OrtTypeInfo* type, const OrtTensorTypeAndShapeInfo** out) {
  *out = cast<OrtTensorTypeAndShapeInfo>(
      type, type->kind == ValueKind::sparse ? ValueKind::sparse : ValueKind::tensor);
}

void CastTypeInfoToMapTypeInfo(const OrtTypeInfo* type, const OrtMapTypeInfo** out) {
  *out = cast<OrtMapTypeInfo>(type, ValueKind::map);
}

void CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo* type, const OrtSequenceTypeInfo** out) {
  *out = cast<OrtSequenceTypeInfo>(type, ValueKind::sequence);
}

void CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo* type, const OrtOptionalTypeInfo** out) {
  *out = cast<OrtOptionalTypeInfo>(type, ValueKind::optional);
}

void GetMapKeyType(const OrtMapTypeInfo* info, ONNXTensorElementDataType* out) {
  *out = number_of(type_of(info).element);
}

void GetMapValueType(const OrtMapTypeInfo* info, OrtTypeInfo** out) { *out = new_contained(type_of(info)); }

void GetSequenceElementType(const OrtSequenceTypeInfo* info, OrtTypeInfo** out) {
  *out = new_contained(type_of(info));
}

void GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo* info, OrtTypeInfo** out) {
  *out = new_contained(type_of(info));
}

void CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo** out) {
  *out = new_tensor_info({ValueKind::tensor, ElementType::f32});
}

void SetTensorElementType(OrtTensorTypeAndShapeInfo* info, ONNXTensorElementDataType type) {
  mutable_type(info).element = element_type(type);
}

void SetDimensions(OrtTensorTypeAndShapeInfo* info, const int64_t* sizes, size_t rank) {
  for (const int64_t size : array(sizes, rank, "sizes")) check(size >= -1, "a dimension cannot be {}", size);
  std::vector<Dimension>& shape = lengthened(info, rank);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis].size = axis < rank ? sizes[axis] : -1;
  while (shape.size() > rank && shape.back().name.empty()) shape.pop_back();
}

void SetSymbolicDimensions(OrtTensorTypeAndShapeInfo* info, const char** names, size_t rank) {
  pointers(names, rank, "names");
  std::vector<Dimension>& shape = lengthened(info, rank);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis].name = axis < rank ? names[axis] : "";
}

void GetTensorElementType(const OrtTensorTypeAndShapeInfo* info, ONNXTensorElementDataType* out) {
  *out = number_of(type_of(info).element);
}

bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo* info) {
  return type_of(info).shape.has_value();
}

void GetDimensionsCount(const OrtTensorTypeAndShapeInfo* info, size_t* out) {
  *out = dimensions(info).size();
}

// With less room than the rank, these two give the leading dimensions, on which clients rely.
void GetDimensions(const OrtTensorTypeAndShapeInfo* info, int64_t* sizes, size_t room) {
  const auto shape = dimensions(info);
  const auto out = array(sizes, std::min(room, shape.size()), "sizes");
  for (size_t axis = 0; axis < out.size(); ++axis) out[axis] = shape[axis].size;
}

void GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo* info, const char** names, size_t room) {
  const auto shape = dimensions(info);
  const auto out = array(names, std::min(room, shape.size()), "names");
  for (size_t axis = 0; axis < out.size(); ++axis) out[axis] = shape[axis].name.c_str();
}

void GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo* info, size_t* out) {
  Shape shape;
  for (const Dimension& dimension : dimensions(info)) shape.push_back(dimension.size);
  const bool free = std::ranges::any_of(shape, [](int64_t size) { return size < 0; });
  *out = static_cast<size_t>(free ? -1 : element_count(shape));
}

}  // namespace lissom::ort
