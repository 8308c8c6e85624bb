// Weights whose best layout depends on sizes that only binding knows.
#pragma once

#include "base/threads/mutex.h"
#include "weights/weight_packer.h"

namespace lissom {

/// Keeps a constant, and packs it when a layout is first asked for. Any thread may ask.
class LateWeights {
 public:
  explicit LateWeights(Constant source) : source_(std::move(source)) { source_.keep(); }

  /// Its elements may be unaligned.
  const Tensor& tensor() const { return source_.tensor; }

  /// As Preparation::pack. The form lasts as long as this does.
  const void* pack(std::string_view layout, size_t bytes, FunctionRef<void(void* packed)> fill) const;

 private:
  Constant source_;
  mutable Mutex mutex_;
  mutable std::vector<std::pair<std::string, std::shared_ptr<const void>>> forms_;
};

}  // namespace lissom
