#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "lissom/element_type.h"
#include "lissom/small_vector.h"

namespace lissom {

using Shape = SmallVector<int64_t, 6>;

/// The product of the dimensions. Throws if one is negative, or if the product is too large to address.
int64_t element_count(std::span<const int64_t> shape);
/// The size of a tensor in memory. Throws if that is too large to address, as 2 GB is on a 32-bit target.
size_t byte_count(ElementType type, std::span<const int64_t> shape);

/// A dense array in row-major order. Copies of a Tensor share its elements; clone() duplicates them.
class Tensor {
 public:
  Tensor() = default;
  Tensor(const Tensor&);
  Tensor(Tensor&&) noexcept;
  Tensor& operator=(const Tensor&);
  Tensor& operator=(Tensor&&) noexcept;
  ~Tensor();

  /// Allocates elements, 64-byte aligned. Numbers are left uninitialised, and strings are empty.
  Tensor(ElementType type, Shape shape);

  /// Copies `values`, of which there must be as many as the shape holds.
  template <class T>
  static Tensor of(Shape shape, std::span<const T> values) {
    return view(std::move(shape), values).clone();
  }
  template <class T>
  static Tensor of(Shape shape, std::initializer_list<T> values) {
    return of(std::move(shape), std::span<const T>(values.begin(), values.size()));
  }
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    return of(std::move(shape), std::span<const T>(values));
  }
  template <class T>
  static Tensor scalar(T value) {
    return of<T>({}, {value});
  }

  /// Wraps memory without copying it. `owner` keeps it alive; without one, the caller must.
  static Tensor view(ElementType type, Shape shape, const void* data, std::shared_ptr<const void> owner = {});
  template <class T>
  static Tensor view(Shape shape, std::span<T> values) {
    Tensor tensor = view(element_type_of<T>(), std::move(shape), values.data());
    tensor.require_size(values.size());
    return tensor;
  }

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(type_); }
  void* data() { return data_; }
  const void* data() const { return data_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// The elements. Throws unless T is their type.
  template <class T>
  std::span<T> values() {
    require_type(element_type_of<T>());
    return {static_cast<T*>(data_), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<const T> values() const {
    require_type(element_type_of<T>());
    return {static_cast<const T*>(data_), static_cast<size_t>(size_)};
  }

  /// A copy that owns its elements, and the text of its strings.
  Tensor clone() const;

  /// The same elements under another shape of the same size.
  Tensor reshaped(Shape shape) const;

 private:
  void require_type(ElementType type) const;
  void require_size(size_t size) const;

  ElementType type_ = ElementType::undefined;
  Shape shape_;
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace lissom
