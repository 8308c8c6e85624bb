// Calling the host, whether that is Lissom or ONNX Runtime, from C++.
#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include "lissom/ort_ep_api.h"
#include "operators.h"

namespace example {

/// The API whose structures this plug-in fills in.
inline constexpr uint32_t api_version = 27;

inline const OrtApi* ort = nullptr;
inline const OrtEpApi* ep_api = nullptr;

inline void ok(OrtStatus* status) {
  if (!status) return;
  const std::string message = ort->GetErrorMessage(status);
  ort->ReleaseStatus(status);
  throw std::runtime_error(message);
}

/// No exception may leave a plug-in.
template <class Work>
OrtStatus* reported(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return ort->CreateStatus(ORT_EP_FAIL, error.what());
  }
}

/// The result of a function whose last parameter receives it.
template <class Result, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  ok(function(arguments..., &result));
  return result;
}

template <class Item, class Owner>
std::vector<const Item*> list(const Owner* owner, OrtStatus* (*count)(const Owner*, size_t*),
                              OrtStatus* (*fill)(const Owner*, const Item**, size_t)) {
  std::vector<const Item*> items(get<size_t>(count, owner));
  ok(fill(owner, items.data(), items.size()));
  return items;
}

inline std::string name_of(const OrtValueInfo* value) {
  return get<const char*>(ort->GetValueInfoName, value);
}
inline std::string type_of(const OrtNode* node) { return get<const char*>(ort->Node_GetOperatorType, node); }

inline Shape shape_of(const OrtValue* value) {
  ONNXTensorElementDataType type{};
  const int64_t* sizes = nullptr;
  size_t rank = 0;
  ok(ort->GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank));
  return {sizes, sizes + rank};
}

/// Empty if the node lacks it.
template <class T>
std::vector<T> attribute(const OrtNode* node, const std::string& name, OrtOpAttrType type) {
  for (const OrtOpAttr* found : list(node, ort->Node_GetNumAttributes, ort->Node_GetAttributes)) {
    if (get<const char*>(ort->OpAttr_GetName, found) != name) continue;
    std::vector<T> values(16);
    values.resize(get<size_t>(ort->ReadOpAttr, found, type, values.data(), values.size() * sizeof(T)) /
                  sizeof(T));
    return values;
  }
  return {};
}

inline Tensor on_device(const OrtValue* value) {
  return {shape_of(value), memory().at(get<const void*>(ort->GetTensorData, value))};
}

inline OrtValue* output(OrtKernelContext* context, size_t index, const Shape& shape) {
  return get<OrtValue*>(ort->KernelContext_GetOutput, context, index, shape.data(), shape.size());
}

}  // namespace example
