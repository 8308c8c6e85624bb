#pragma once

#include <cstddef>

namespace lissom {

/// What base/memory/allocation.h has handed out since the process began.
struct MemoryStatistics {
  size_t peak_bytes;
  size_t total_bytes;
  size_t largest_block;
  size_t blocks;
  size_t mappings;  // of the blocks, those that came straight from the system
  size_t unmappings;
};

MemoryStatistics memory_statistics();

}  // namespace lissom
