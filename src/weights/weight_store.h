// Packed weights: made once, straight from the file, and shared by all sessions of the process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/function.h"
#include "base/threads/mutex.h"
#include "graph/constant.h"

namespace lissom {

/// The packed weights of one model. Each is a source constant and a format. Any thread may ask for one, at
/// load or at bind.
class WeightStore {
 public:
  /// `expected_bytes` estimates the size of all that will be packed.
  explicit WeightStore(size_t expected_bytes) : expected_bytes_(expected_bytes) {}

  /// See Preparation::pack. The store holds the result too.
  std::shared_ptr<const void> pack(const std::shared_ptr<const Constant>& source, std::string_view format,
                                   uint64_t bytes, FunctionRef<void(void* packed)> fill);

 private:
  struct Entry {
    Mutex mutex;                             // held while it is filled
    std::shared_ptr<const Constant> source;  // whose address is part of the key
    std::shared_ptr<const void> packed;
  };

  Entry& entry_for(const std::string& key);
  std::shared_ptr<void> carve(size_t bytes);
  void count_packed(size_t bytes);

  Mutex mutex_;  // of all that follows
  std::unordered_map<std::string, Entry> entries_;
  // Weights lie one after another in slabs, which the system can back with huge pages.
  size_t expected_bytes_;  // still to come
  std::shared_ptr<void> slab_;
  size_t slab_size_ = 0;
  size_t slab_used_ = 0;
};

/// A constant whose best format depends on sizes that only binding knows. The session keeps its elements.
struct Weight {
  /// Its elements may be unaligned.
  const Tensor& tensor() const { return source->tensor; }
  /// As Preparation::pack. The result lasts as long as this does.
  const void* pack(std::string_view format, uint64_t bytes, FunctionRef<void(void* packed)> fill) const {
    return store->pack(source, format, bytes, fill).get();
  }

  std::shared_ptr<WeightStore> store;
  std::shared_ptr<const Constant> source;
};

}  // namespace lissom
