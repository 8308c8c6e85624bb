// Weights that a plug-in's kernels pack in the host's memory, and share if they come out equal.
#pragma once

#include <memory>
#include <vector>

#include "ort/c_api/memory.h"

/// The buffers of one packed weight, which come from the default allocator.
struct OrtSharedPrePackedWeightCache {
  OrtSharedPrePackedWeightCache() = default;
  OrtSharedPrePackedWeightCache(const OrtSharedPrePackedWeightCache&) = delete;
  OrtSharedPrePackedWeightCache& operator=(const OrtSharedPrePackedWeightCache&) = delete;
  ~OrtSharedPrePackedWeightCache() { clear(); }

  void clear();

  std::vector<void*> buffers;
  std::vector<size_t> sizes;
};

namespace lissom::ort {

using PrepackedWeight = std::shared_ptr<const OrtSharedPrePackedWeightCache>;

/// An equal weight that a kernel of any session still holds, or else this one.
PrepackedWeight shared_copy_of(PrepackedWeight weight);

}  // namespace lissom::ort
