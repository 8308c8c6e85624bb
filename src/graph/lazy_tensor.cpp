#include "graph/lazy_tensor.h"

#include <mutex>
#include <optional>

#include "base/threads/mutex.h"

namespace lissom {

struct LazyTensor::Deferred {
  Mutex mutex;
  std::optional<Recipe> recipe;
  Tensor result;
};

LazyTensor::LazyTensor(ElementType type, Shape shape, Recipe recipe)
    : tensor_(Tensor::view(type, std::move(shape), nullptr)), deferred_(std::make_shared<Deferred>()) {
  deferred_->recipe.emplace(std::move(recipe));
}

const Tensor& LazyTensor::compute() const {
  const std::lock_guard lock(deferred_->mutex);
  if (deferred_->recipe) {
    deferred_->result = (*deferred_->recipe)();
    deferred_->recipe.reset();
  }
  return deferred_->result;
}

}  // namespace lissom
