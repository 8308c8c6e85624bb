#include "ops/core/routine/buffer.h"

#include "base/check.h"
#include "kernels/copy/strided_copy.h"

namespace lissom {

Operand whole_operand(const Value& value, Ref ref) {
  if (value.kind() == ValueKind::tensor) return {value.tensor().type(), value.shape(), ref};
  Operand operand;
  operand.kind = value.kind();
  operand.ref = ref;
  return operand;
}

std::byte* address_of(const Value& value) {
  if (value.kind() != ValueKind::tensor) return nullptr;
  return static_cast<std::byte*>(const_cast<void*>(value.tensor().data()));
}

int64_t bytes_of(const Value& value) {
  return value.kind() == ValueKind::tensor ? static_cast<int64_t>(value.tensor().byte_size()) : 0;
}

bool fills_its_buffer(const Operand& operand, std::span<const Buffer> buffers) {
  return operand.ref.offset == 0 && operand.contiguous() &&
         buffers[operand.ref.buffer].bytes == operand.size() * static_cast<int64_t>(size_of(operand.type));
}

std::optional<Tensor> elements_of(const Operand& operand, std::span<const Buffer> buffers) {
  const Buffer& buffer = buffers[operand.ref.buffer];
  if (operand.kind != ValueKind::tensor || buffer.storage != Storage::constant) return std::nullopt;
  const Tensor& whole_buffer = buffer.value.tensor();
  if (operand.size() == 0) return Tensor(operand.type, operand.shape);
  if (!whole_buffer.data()) return std::nullopt;  // given up after packing
  const std::byte* start = static_cast<const std::byte*>(whole_buffer.data()) + operand.ref.offset;
  if (operand.contiguous()) return Tensor::view(operand.type, operand.shape, start, whole_buffer.owner());
  Tensor copy(operand.type, operand.shape);
  StridedCopy(size_of(operand.type), operand.shape, dense_strides(operand.shape), operand.strides)
      .run(copy.data(), start);
  return copy;
}

ByteRange bytes_reached(const Operand& view) {
  if (view.kind != ValueKind::tensor) return {};
  int64_t lowest = 0, highest = 0;
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 0) return {};
    (view.strides[axis] < 0 ? lowest : highest) += (view.shape[axis] - 1) * view.strides[axis];
  }
  const auto size = static_cast<int64_t>(size_of(view.type));
  return {view.ref.offset + lowest * size, view.ref.offset + (highest + 1) * size};
}

void check_view(const Operand& view, std::span<const Buffer> buffers) {
  const ByteRange reach = bytes_reached(view);
  const Buffer& buffer = buffers[view.ref.buffer];
  const int64_t bytes = buffer.storage == Storage::constant ? bytes_of(buffer.value) : buffer.bytes;
  if (reach.begin < 0 || reach.end > bytes) {
    fail(ErrorCode::fail, "internal error: a view of {}{} reaches bytes {} to {} of a buffer of {}",
         view.type, view.shape, reach.begin, reach.end, bytes);
  }
}

}  // namespace lissom
