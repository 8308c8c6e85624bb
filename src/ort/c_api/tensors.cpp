// The slots for tensors, of numbers and of strings.
#include "base/types/element_traits.h"
#include "format/tensor_storage.h"
#include "ort/c_api/hosting.h"
#include "ort/c_api/types.h"
#include "ort/c_api/values.h"

namespace lissom::ort {
namespace {

std::string& string_at(const OrtValue* value, size_t index) {
  const std::span<std::string> strings = value->strings();
  check(index < strings.size(), "the tensor has {} strings, and none at index {}", strings.size(), index);
  return strings[index];
}

}  // namespace

void CreateTensorAsOrtValue(OrtAllocator* allocator, const int64_t* shape, size_t rank,
                            ONNXTensorElementDataType type, OrtValue** out) {
  *out = new OrtValue(allocator, element_type(type), array(shape, rank, "shape"));
}

void CreateTensorWithDataAsOrtValue(const OrtMemoryInfo* memory, void* data, size_t bytes,
                                    const int64_t* shape, size_t rank, ONNXTensorElementDataType type,
                                    OrtValue** out) {
  auto value = std::make_unique<OrtValue>();
  value->kind = ValueKind::tensor;
  value->type = element_type(type);
  check(value->type != ElementType::undefined, "a tensor needs an element type");
  value->shape.append(array(shape, rank, "shape"));
  const int64_t count = element_count(value->shape);
  const uint64_t needed =
      value->type == ElementType::string ? count * sizeof(std::string) : stored_size(value->type, count);
  check(bytes >= needed, "not enough space: a tensor {}{} needs {} bytes, but the buffer has {}", value->type,
        value->shape, needed, bytes);
  check(data || count == 0, "the data is null, but the shape is {}", value->shape);
  value->size = static_cast<size_t>(count);
  value->data = data;
  value->memory = memory;
  *out = value.release();
}

void CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator* deleter, void* data, size_t bytes,
                                              const int64_t* shape, size_t rank,
                                              ONNXTensorElementDataType type, OrtValue** out) {
  const OrtMemoryInfo* memory = deleter->Info(deleter);
  check(memory, "the allocator describes no memory");
  CreateTensorWithDataAsOrtValue(memory, data, bytes, shape, rank, type, out);
  if (data) (*out)->owner = std::shared_ptr<void>(data, ReturnTo{deleter});
}

void GetTensorMutableData(OrtValue* value, void** out) { *out = value->tensor().data; }
void GetTensorData(const OrtValue* value, const void** out) { *out = value->tensor().data; }
void GetTensorMemoryInfo(const OrtValue* value, const OrtMemoryInfo** out) { *out = value->tensor().memory; }

void GetTensorTypeAndShape(const OrtValue* value, OrtTensorTypeAndShapeInfo** out) {
  const bool is_sparse = value->kind == ValueKind::sparse;
  *out =
      new_tensor_info(is_sparse ? value->container->type : tensor_type(value->tensor().type, value->shape));
}

void GetTensorElementTypeAndShapeDataReference(const OrtValue* value, ONNXTensorElementDataType* type,
                                               const int64_t** shape, size_t* rank) {
  *type = number_of(value->tensor().type);
  *rank = value->shape.size();
  *shape = *rank ? value->shape.data() : nullptr;
}

void GetTensorSizeInBytes(const OrtValue* value, size_t* out) {
  check(value->tensor().type != ElementType::string, "a tensor of strings has no size in bytes");
  *out = static_cast<size_t>(stored_size(value->type, element_count(value->shape)));
}

void TensorAt(OrtValue* value, const int64_t* position, size_t rank, void** out) {
  check(value->tensor().type != ElementType::string && bit_width(value->type) >= 8,
        "an element of type {} has no address", value->type);
  const std::span indices = array(position, rank, "position");
  bool inside = rank == value->shape.size();
  int64_t offset = 0;
  for (size_t axis = 0; inside && axis < rank; ++axis) {
    inside = indices[axis] >= 0 && indices[axis] < value->shape[axis];
    if (inside) offset = offset * value->shape[axis] + indices[axis];
  }
  check(inside, "the position {} is not in a tensor of shape {}", indices, value->shape);
  *out = static_cast<std::byte*>(value->data) + static_cast<size_t>(offset) * size_of(value->type);
}

void CopyTensors(const OrtEnv*, const OrtValue* const* sources, OrtValue* const* targets,
                 OrtSyncStream* stream, size_t count) {
  pointers(sources, count, "sources");
  pointers(targets, count, "targets");
  if (stream) wait_for(*stream);
  for (size_t i = 0; i < count; ++i) targets[i]->assign(sources[i]->borrowed());
}

void FillStringTensor(OrtValue* value, const char* const* texts, size_t count) {
  const std::span<std::string> strings = value->strings();
  check(count == strings.size(), "the tensor holds {} strings, but {} are given", strings.size(), count);
  pointers(texts, count, "texts");
  for (size_t i = 0; i < count; ++i) strings[i] = texts[i];
}

void FillStringTensorElement(OrtValue* value, const char* text, size_t index) {
  string_at(value, index) = text;
}

void GetResizedStringTensorElementBuffer(OrtValue* value, size_t index, size_t length, char** out) {
  std::string& text = string_at(value, index);
  text.resize(length);
  *out = text.data();
}

void GetStringTensorDataLength(const OrtValue* value, size_t* out) {
  size_t total = 0;
  for (const std::string& text : value->strings()) total += text.size();
  *out = total;
}

void GetStringTensorContent(const OrtValue* value, void* buffer, size_t room, size_t* offsets, size_t count) {
  size_t total = 0;
  GetStringTensorDataLength(value, &total);
  if (count != value->size) fail(ErrorCode::fail, "there are {} offsets for {} strings", count, value->size);
  if (room < total) fail(ErrorCode::fail, "the buffer has room for {} bytes, but {} are needed", room, total);
  char* out = array(static_cast<char*>(buffer), total, "buffer").data();
  array(offsets, count, "offsets");
  size_t offset = 0;
  for (const std::string& text : value->strings()) {
    *offsets++ = offset;
    offset += text.copy(out + offset, text.size());
  }
}

void GetStringTensorElementLength(const OrtValue* value, size_t index, size_t* out) {
  *out = string_at(value, index).size();
}

void GetStringTensorElement(const OrtValue* value, size_t room, size_t index, void* buffer) {
  const std::string& text = string_at(value, index);
  if (room < text.size()) {
    fail(ErrorCode::fail, "the buffer has room for {} bytes, but {} are needed", room, text.size());
  }
  text.copy(array(static_cast<char*>(buffer), text.size(), "buffer").data(), text.size());
}

}  // namespace lissom::ort
