#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/check.h"
#include "lissom/value.h"

namespace lissom {
namespace {

/// ONNX Runtime reports parts that do not fit each other with its general code.
template <class... Arguments>
void check_parts(bool fit, const char* pattern, const Arguments&... arguments) {
  if (!fit) fail(ErrorCode::fail, pattern, arguments...);
}

void check_part_alignment(const Tensor& part) {
  const size_t alignment = std::clamp<size_t>(size_of(part.type()), 1, 8);
  check(reinterpret_cast<uintptr_t>(part.data()) % alignment == 0,
        "a part of the sparse tensor is not aligned to its {} elements", part.type());
}

Tensor checked_indices(Tensor indices, ElementType type) {
  check(indices.type() == type, "the indices must be {}, not {}", type, indices.type());
  check_part_alignment(indices);
  return indices;
}

}  // namespace

SparseTensor::SparseTensor(Shape shape, Tensor values)
    : shape_(std::move(shape)), values_(std::move(values)) {
  // No count of the dense elements is taken: it may be far more than can be addressed.
  for (const int64_t size : shape_) check(size >= 0, "the shape {} has a negative dimension", shape_);
  check_part_alignment(values_);
}

SparseTensor SparseTensor::coo(Shape shape, const Tensor& values, const Tensor& indices) {
  const int64_t count = values.size();
  const bool pairs = indices.size() == 2 * count;
  check_parts(pairs || indices.size() == count, "{} values need as many indices or twice as many, not {}",
              count, indices.size());
  SparseTensor tensor(std::move(shape), values.reshaped({count}));
  tensor.format_ = Format::coo;
  tensor.indices_ =
      checked_indices(indices.reshaped(pairs ? Shape{count, 2} : Shape{count}), ElementType::i64);
  return tensor;
}

SparseTensor SparseTensor::csr(Shape shape, const Tensor& values, Tensor columns, Tensor row_starts) {
  const int64_t count = values.size();
  check_parts(shape.size() == 2, "a tensor in CSR format is a matrix, but its shape is {}", shape);
  check_parts(columns.shape() == Shape{count}, "{} values need as many inner indices, not {}", count,
              columns.shape());
  check_parts(row_starts.rank() == 1 && (row_starts.size() - 1 == shape[0] || count + row_starts.size() == 0),
              "{} rows need as many outer indices and one more, not {}", shape[0], row_starts.shape());
  SparseTensor tensor(std::move(shape), values.reshaped({count}));
  tensor.format_ = Format::csr;
  tensor.indices_ = checked_indices(std::move(columns), ElementType::i64);
  tensor.row_starts_ = checked_indices(std::move(row_starts), ElementType::i64);
  return tensor;
}

SparseTensor SparseTensor::blocks(Shape shape, Tensor values, Tensor indices) {
  if (values.size() == 0) {
    check_parts(indices.size() == 0, "there are indices, but no blocks");
  } else {
    check_parts(values.rank() >= 3, "blocks need at least 3 axes, but their shape is {}", values.shape());
    const Shape needed = {2, values.size() / values.shape()[0] / values.shape()[1]};
    check_parts(indices.shape() == needed, "blocks of shape {} need indices of shape {}, not {}",
                values.shape(), needed, indices.shape());
  }
  SparseTensor tensor(std::move(shape), std::move(values));
  tensor.format_ = Format::blocks;
  tensor.indices_ = checked_indices(std::move(indices), ElementType::i32);
  return tensor;
}

SparseTensor SparseTensor::clone() const {
  SparseTensor copy = *this;
  for (Tensor* part : {&copy.values_, &copy.indices_, &copy.row_starts_}) {
    if (part->type() != ElementType::undefined) *part = part->clone();
  }
  return copy;
}

}  // namespace lissom
