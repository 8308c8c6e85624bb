// Making the types that a draft declares.
#include <memory>
#include <utility>

#include "ort/c_api/types.h"
#include "ort/editor/slots.h"

namespace lissom::ort {
namespace {

OrtTypeInfo* new_container(ValueKind kind, const ValueType& contained,
                           ElementType key = ElementType::undefined) {
  return new_type_info({.kind = kind, .element = key, .contained = std::make_shared<ValueType>(contained)});
}

}  // namespace

void CreateTensorTypeInfo(const OrtTensorTypeAndShapeInfo* tensor, OrtTypeInfo** out) {
  *out = new_type_info(type_in(tensor));
}

void CreateSparseTensorTypeInfo(const OrtTensorTypeAndShapeInfo* tensor, OrtTypeInfo** out) {
  ValueType type = type_in(tensor);
  type.kind = ValueKind::sparse;
  *out = new_type_info(std::move(type));
}

void CreateMapTypeInfo(ONNXTensorElementDataType key, const OrtTypeInfo* value, OrtTypeInfo** out) {
  *out = new_container(ValueKind::map, *value, element_type(key));
}

void CreateSequenceTypeInfo(const OrtTypeInfo* item, OrtTypeInfo** out) {
  *out = new_container(ValueKind::sequence, *item);
}

void CreateOptionalTypeInfo(const OrtTypeInfo* contained, OrtTypeInfo** out) {
  *out = new_container(ValueKind::optional, *contained);
}

}  // namespace lissom::ort
