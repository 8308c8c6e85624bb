// The slots for sparse tensors. One is made in two steps: either its values and indices are copied into an
// empty one, or one that borrows its values is given indices to borrow.
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/types/element_traits.h"
#include "ort/c_api/types.h"
#include "ort/c_api/values.h"

namespace lissom::ort {
namespace {

using Format = SparseTensor::Format;

ElementType sparse_element_type(ONNXTensorElementDataType number) {
  const ElementType type = element_type(number);
  check(type == ElementType::string || (type != ElementType::undefined && bit_width(type) >= 8),
        "a sparse tensor cannot hold {}", type);
  return type;
}

void check_on_host(const OrtMemoryInfo* memory) {
  check(!memory || memory->on_host(), "a sparse tensor must lie in the CPU's memory");
}

/// A view of the caller's array.
Tensor part_at(ElementType type, Shape shape, const void* data, const char* name) {
  Tensor part = Tensor::view(type, std::move(shape), data);
  check(data || part.size() == 0, "{} is null, but its shape is {}", name, part.shape());
  return part;
}

Tensor index_list(const int64_t* indices, size_t count, const char* name) {
  return part_at(ElementType::i64, {static_cast<int64_t>(count)}, indices, name);
}

Tensor block_indices(const int32_t* indices, const int64_t* shape, size_t rank) {
  return part_at(ElementType::i32, array(shape, rank, "indices_shape"), indices, "indices");
}

const SparseTensor& sparse_in(const OrtValue* value) {
  check(value->kind == ValueKind::sparse, "a sparse tensor is needed, but the value's kind is {}",
        name_of(value->kind));
  return value->container->value.sparse();
}

const SparseTensor& complete(const OrtValue* value) {
  const SparseTensor& tensor = sparse_in(value);
  if (tensor.format() == Format::undefined) fail(ErrorCode::fail, "the sparse tensor has no indices yet");
  return tensor;
}

const SparseTensor& incomplete(const OrtValue* value, bool copies) {
  const SparseTensor& tensor = sparse_in(value);
  if (tensor.format() != Format::undefined)
    fail(ErrorCode::fail, "the sparse tensor has its indices already");
  if (copies && !value->container->allocator)
    fail(ErrorCode::fail, "the sparse tensor borrows its values, so it must borrow its indices too");
  if (!copies && value->container->allocator)
    fail(ErrorCode::fail, "the sparse tensor has an allocator, so it must be filled with copies");
  return tensor;
}

/// Copies the parts of a sparse tensor into the memory of its allocator.
class Filling {
 public:
  Filling(const OrtValue* value, const OrtMemoryInfo* memory)
      : empty(incomplete(value, true)), allocator_(value->container->allocator) {
    check_on_host(memory);
  }

  Tensor copy(const Tensor& part) const {
    OrtValue own(allocator_, part.type(), part.shape());
    if (own.size) std::memcpy(own.data, part.data(), part.byte_size());
    return own.shared().tensor();
  }

  /// Strings are given as pointers to terminated text.
  Tensor values(const int64_t* shape, size_t rank, const void* data) const {
    const Tensor given = part_at(empty.values().type(), array(shape, rank, "values_shape"), data, "values");
    if (given.type() != ElementType::string) return copy(given);
    const auto texts =
        pointers(static_cast<const char* const*>(data), static_cast<size_t>(given.size()), "values");
    return Tensor::of(given.shape(), std::vector<std::string_view>(texts.begin(), texts.end()));
  }

  const SparseTensor& empty;

 private:
  OrtAllocator* allocator_;
};

const Tensor& indices_in(const OrtValue* value, OrtSparseIndicesFormat which) {
  static constexpr Format formats[] = {Format::coo, Format::csr, Format::csr, Format::blocks};
  check(which >= 0 && which < std::ssize(formats), "{} is no kind of indices", +which);
  const SparseTensor& tensor = complete(value);
  if (tensor.format() != formats[which])
    fail(ErrorCode::fail, "the sparse tensor is in another format, and has no such indices");
  return which == ORT_SPARSE_CSR_OUTER_INDICES ? tensor.row_starts() : tensor.indices();
}

}  // namespace

void CreateSparseTensorAsOrtValue(OrtAllocator* allocator, const int64_t* shape, size_t rank,
                                  ONNXTensorElementDataType type, OrtValue** out) {
  check_on_host(allocator->Info ? allocator->Info(allocator) : nullptr);
  OrtValue value(SparseTensor(array(shape, rank, "shape"), Tensor(sparse_element_type(type), {0})));
  value.container = std::make_shared<OrtValue::Container>(
      OrtValue::Container{value.container->value, value.container->type, allocator});
  *out = new OrtValue(value);
}

void FillSparseTensorCoo(OrtValue* value, const OrtMemoryInfo* memory, const int64_t* values_shape,
                         size_t values_rank, const void* values, const int64_t* indices, size_t count) {
  const Filling filling(value, memory);
  *value =
      OrtValue(SparseTensor::coo(filling.empty.shape(), filling.values(values_shape, values_rank, values),
                                 filling.copy(index_list(indices, count, "indices"))));
}

void FillSparseTensorCsr(OrtValue* value, const OrtMemoryInfo* memory, const int64_t* values_shape,
                         size_t values_rank, const void* values, const int64_t* inner, size_t inner_count,
                         const int64_t* outer, size_t outer_count) {
  const Filling filling(value, memory);
  *value =
      OrtValue(SparseTensor::csr(filling.empty.shape(), filling.values(values_shape, values_rank, values),
                                 filling.copy(index_list(inner, inner_count, "inner")),
                                 filling.copy(index_list(outer, outer_count, "outer"))));
}

void FillSparseTensorBlockSparse(OrtValue* value, const OrtMemoryInfo* memory, const int64_t* values_shape,
                                 size_t values_rank, const void* values, const int64_t* indices_shape,
                                 size_t indices_rank, const int32_t* indices) {
  const Filling filling(value, memory);
  *value =
      OrtValue(SparseTensor::blocks(filling.empty.shape(), filling.values(values_shape, values_rank, values),
                                    filling.copy(block_indices(indices, indices_shape, indices_rank))));
}

void CreateSparseTensorWithValuesAsOrtValue(const OrtMemoryInfo* memory, void* values, const int64_t* shape,
                                            size_t rank, const int64_t* values_shape, size_t values_rank,
                                            ONNXTensorElementDataType type, OrtValue** out) {
  check_on_host(memory);
  const ElementType element = sparse_element_type(type);
  check(element != ElementType::string, "strings cannot be borrowed: use CreateSparseTensorAsOrtValue");
  *out = new OrtValue(
      SparseTensor(array(shape, rank, "shape"),
                   part_at(element, array(values_shape, values_rank, "values_shape"), values, "values")));
}

void UseCooIndices(OrtValue* value, int64_t* indices, size_t count) {
  const SparseTensor& given = incomplete(value, false);
  *value = OrtValue(SparseTensor::coo(given.shape(), given.values(), index_list(indices, count, "indices")));
}

void UseCsrIndices(OrtValue* value, int64_t* inner, size_t inner_count, int64_t* outer, size_t outer_count) {
  const SparseTensor& given = incomplete(value, false);
  *value = OrtValue(SparseTensor::csr(given.shape(), given.values(), index_list(inner, inner_count, "inner"),
                                      index_list(outer, outer_count, "outer")));
}

void UseBlockSparseIndices(OrtValue* value, const int64_t* indices_shape, size_t indices_rank,
                           int32_t* indices) {
  const SparseTensor& given = incomplete(value, false);
  *value = OrtValue(SparseTensor::blocks(given.shape(), given.values(),
                                         block_indices(indices, indices_shape, indices_rank)));
}

void GetSparseTensorFormat(const OrtValue* value, OrtSparseFormat* out) {
  *out = static_cast<OrtSparseFormat>(sparse_in(value).format());
}

void GetSparseTensorValuesTypeAndShape(const OrtValue* value, OrtTensorTypeAndShapeInfo** out) {
  const Tensor& values = complete(value).values();
  *out = new_tensor_info(tensor_type(values.type(), values.shape()));
}

void GetSparseTensorValues(const OrtValue* value, const void** out) {
  const Tensor& values = complete(value).values();
  check(values.type() != ElementType::string, "strings have no address: use GetStringTensorContent");
  *out = values.data();
}

void GetSparseTensorIndicesTypeShape(const OrtValue* value, OrtSparseIndicesFormat which,
                                     OrtTensorTypeAndShapeInfo** out) {
  const Tensor& indices = indices_in(value, which);
  *out = new_tensor_info(tensor_type(indices.type(), indices.shape()));
}

void GetSparseTensorIndices(const OrtValue* value, OrtSparseIndicesFormat which, size_t* count,
                            const void** out) {
  const Tensor& indices = indices_in(value, which);
  *count = static_cast<size_t>(indices.size());
  *out = indices.data();
}

}  // namespace lissom::ort
