#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "base/function.h"
#include "lissom/tensor.h"

namespace lissom {

/// A read-only tensor whose elements may be computed only when they are first read, by any thread. Asking
/// for its type or its shape computes nothing. Converting it to a Tensor does, as get() does.
class LazyTensor {
 public:
  using Recipe = Closure<Tensor()>;

  LazyTensor() = default;
  explicit LazyTensor(Tensor tensor) : tensor_(std::move(tensor)) {}
  /// The recipe must give this type and shape. It is freed once it has run.
  LazyTensor(ElementType type, Shape shape, Recipe recipe);
  LazyTensor& operator=(Tensor tensor) { return *this = LazyTensor(std::move(tensor)); }

  ElementType type() const { return tensor_.type(); }
  const Shape& shape() const { return tensor_.shape(); }
  size_t rank() const { return tensor_.rank(); }
  int64_t size() const { return tensor_.size(); }
  size_t byte_size() const { return tensor_.byte_size(); }
  /// Whether the elements come from a recipe, which may have run already.
  bool has_recipe() const { return deferred_ != nullptr; }

  const Tensor& get() const { return deferred_ ? compute() : tensor_; }
  operator const Tensor&() const { return get(); }
  const void* data() const { return get().data(); }
  template <class T>
  std::span<const T> values() const {
    return get().values<T>();
  }
  Tensor clone() const { return get().clone(); }

 private:
  struct Deferred;

  const Tensor& compute() const;

  Tensor tensor_;  // without elements if there is a recipe
  std::shared_ptr<Deferred> deferred_;
};

}  // namespace lissom
