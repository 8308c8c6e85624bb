// Lets AddressSanitizer see inside an arena. In other builds it is nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "base/sanitizer.h"
#include "ops/core/routine/buffer.h"

namespace lissom {

/// While it exists, only the bytes of the buffers that live in the current step may be touched. A buffer that
/// has ended is also overwritten, so that no result can rest on what it held.
class ArenaPoison {
 public:
#if defined(LISSOM_ADDRESS_SANITIZER)
  ArenaPoison(std::span<const Buffer> buffers, std::byte* arena, int64_t bytes);
  ArenaPoison(const ArenaPoison&) = delete;
  ArenaPoison& operator=(const ArenaPoison&) = delete;
  ~ArenaPoison();

  /// Call it before each step, from the first on.
  void begin_step();

 private:
  std::span<const Buffer> waiting_;              // those of the arena by their first steps
  std::multimap<uint32_t, const Buffer*> live_;  // by their last steps
  std::map<int64_t, const Buffer*> owners_;      // by offset: the later one, where one replaces another
  std::byte* arena_;
  int64_t bytes_;
  uint32_t step_ = 0;
#else
  ArenaPoison(std::span<const Buffer>, std::byte*, int64_t) {}
  void begin_step() {}
#endif
};

}  // namespace lissom
