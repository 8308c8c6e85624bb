// Packed weights: made once at load, straight from the file, and shared by all sessions of the process.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/function.h"
#include "graph/node.h"

namespace lissom {

/// Packs the weights of one model.
class WeightPacker {
 public:
  /// `expected_bytes` estimates the size of all that will be packed.
  explicit WeightPacker(size_t expected_bytes) : expected_bytes_(expected_bytes) {}

  /// See Preparation::pack.
  std::shared_ptr<const void> pack(const Constant& source, std::string_view layout, size_t bytes,
                                   FunctionRef<void(void*)> fill);

 private:
  std::shared_ptr<void> carve(size_t bytes);

  /// What this model's nodes have asked for so far.
  std::unordered_map<std::string, std::weak_ptr<const void>> forms_;

  // Weights lie one after another in slabs, in the order in which a run reads them.
  size_t expected_bytes_;  // still to come
  std::shared_ptr<void> slab_;
  size_t slab_size_ = 0;
  size_t slab_used_ = 0;
};

}  // namespace lissom
