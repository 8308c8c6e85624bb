#include "lissom/tensor.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/check.h"
#include "base/memory/allocation.h"

namespace lissom {

int64_t element_count(std::span<const int64_t> shape) {
  // Any index fits a ptrdiff_t, and any size in bytes an int64_t, even with the widest element. The limit
  // holds for the other axes of an empty tensor too, so that no stride can overflow.
  constexpr int64_t limit = std::min<int64_t>(PTRDIFF_MAX, INT64_MAX / 16);
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    check(size >= 0, "the shape {} has a negative dimension", shape);
    empty |= size == 0;
    check(!__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) && count <= limit,
          "the shape {} has too many elements", shape);
  }
  return empty ? 0 : count;
}

size_t byte_count(ElementType type, std::span<const int64_t> shape) {
  const int64_t bytes = element_count(shape) * static_cast<int64_t>(size_of(type));
  check(bytes <= PTRDIFF_MAX, "a tensor {}{} has {} bytes, more than can be addressed", type, shape, bytes);
  return static_cast<size_t>(bytes);
}

Tensor::Tensor(const Tensor&) = default;
Tensor::Tensor(Tensor&&) noexcept = default;
Tensor& Tensor::operator=(const Tensor&) = default;
Tensor& Tensor::operator=(Tensor&&) noexcept = default;
Tensor::~Tensor() = default;

Tensor::Tensor(ElementType type, Shape shape)
    : type_(type), shape_(std::move(shape)), size_(element_count(shape_)) {
  std::shared_ptr<void> memory = allocate(byte_count(type, shape_));
  data_ = memory.get();
  owner_ = std::move(memory);
  if (type == ElementType::string) {
    std::uninitialized_default_construct_n(static_cast<std::string_view*>(data_), size_);
  }
}

Tensor Tensor::view(ElementType type, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.type_ = type;
  tensor.size_ = element_count(shape);
  if constexpr (sizeof(size_t) < sizeof(int64_t)) byte_count(type, shape);  // checks it
  tensor.shape_ = std::move(shape);
  tensor.data_ = const_cast<void*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::clone() const {
  const bool strings = type_ == ElementType::string;
  size_t bytes = byte_size();
  if (strings) {
    for (const std::string_view text : values<std::string_view>()) bytes += text.size();
  }
  const std::shared_ptr<void> memory = allocate(bytes);
  Tensor copy = view(type_, shape_, memory.get(), memory);
  if (size_) std::memcpy(copy.data_, data_, byte_size());
  if (strings) {
    char* next = static_cast<char*>(copy.data_) + byte_size();  // the text follows the views
    for (std::string_view& text : copy.values<std::string_view>()) {
      text = {next, text.copy(next, text.size())};
      next += text.size();
    }
  }
  return copy;
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor result = view(type_, std::move(shape), data_, owner_);
  result.require_size(size_);
  return result;
}

void Tensor::require_type(ElementType type) const {
  check(type == type_, "the tensor holds {}, not {}", type_, type);
}

void Tensor::require_size(size_t size) const {
  check(static_cast<int64_t>(size) == size_, "the shape {} holds {} elements, not {}", shape_, size_, size);
}

}  // namespace lissom
