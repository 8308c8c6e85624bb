#include "weights/late_weights.h"

namespace lissom {

const void* LateWeights::pack(std::string_view layout, size_t bytes, FunctionRef<void(void*)> fill) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [known, form] : forms_) {
    if (known == layout) return form.get();
  }
  return forms_.emplace_back(layout, WeightPacker(0).pack(source_, layout, bytes, fill)).second.get();
}

}  // namespace lissom
