// A cap on what one session allocates.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string_view>

namespace lissom {

class MemoryLimit : public std::enable_shared_from_this<MemoryLimit> {
 public:
  /// The lesser of `bytes` and of LISSOM_MEMORY_LIMIT, where 0 means none. Null if there is neither.
  static std::shared_ptr<MemoryLimit> of(size_t bytes);

  explicit MemoryLimit(size_t bytes) : limit_(bytes) {}

  /// Counts bytes against the limit until the result is freed. Throws if they do not fit.
  std::shared_ptr<void> charge(size_t bytes);
  /// Throws if the bytes alone exceed the limit.
  void check_fits(size_t bytes);

 private:
  size_t limit_;
  std::atomic<size_t> used_{0};
};

/// Reads "1048576", or "64M" with K, M or G for powers of 1024. Empty text is 0. `source` is for the error.
size_t parse_byte_count(std::string_view text, std::string_view source);

}  // namespace lissom
