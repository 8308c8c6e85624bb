// Type information. Every kind of it is a ValueType under another name.
#pragma once

#include "graph/node.h"
#include "lissom/value.h"
#include "ort/c_api/slots.h"

struct OrtTypeInfo : lissom::ValueType {};

namespace lissom::ort {

/// Throws if the number is no type.
ElementType element_type(ONNXTensorElementDataType number);
/// `undefined` for the types that the ABI has no number for.
ONNXTensorElementDataType number_of(ElementType type);
ONNXType number_of(ValueKind kind);

ValueType tensor_type(ElementType element, std::span<const int64_t> shape);

/// A value of unknown kind is taken for a tensor.
ValueType proven_type(const Inferred& inferred);

OrtTypeInfo* new_type_info(ValueType type);
OrtTensorTypeAndShapeInfo* new_tensor_info(ValueType type);
const ValueType& type_in(const OrtTensorTypeAndShapeInfo* info);

}  // namespace lissom::ort
