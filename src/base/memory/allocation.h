// The one counted source of memory for tensors, arenas and packed weights. Where the thread's MemorySource
// has an allocator, all of it comes from there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace lissom {

/// Every allocation starts at a multiple of this: a cache line, and the widest vector.
inline constexpr size_t memory_alignment = 64;
inline constexpr size_t huge_page_size = size_t{2} << 20;

// Sizes have 64 bits on every target, so that one that is too large is refused instead of cut short.

/// Uninitialised bytes from the heap. Throws an Error that gives the size if there are not enough.
std::shared_ptr<void> allocate(uint64_t bytes);

/// Zeroed bytes straight from the system, to which they return when freed. They take room only once
/// touched, and lie in huge pages where the system has them. For large, long-lived blocks.
std::shared_ptr<void> allocate_pages(uint64_t bytes);

/// Uninitialised bytes for the arena of a run.
std::shared_ptr<void> allocate_scratch(uint64_t bytes);

/// Throws now if a block of this size could never be allocated. Call it before work that grows with the
/// block.
void require_memory(int64_t bytes);

}  // namespace lissom
