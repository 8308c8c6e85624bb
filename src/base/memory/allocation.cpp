#include "base/memory/allocation.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/memory/source.h"
#include "base/memory/statistics.h"
#include "base/os/os.h"
#include "base/sanitizer.h"
#include "lissom/system.h"

namespace lissom {
namespace {

thread_local const MemorySource* current_source = nullptr;

std::atomic<size_t> bytes_in_use{0};
std::atomic<size_t> peak_bytes, total_bytes, largest_block, blocks, mappings, unmappings;

void raise_to(std::atomic<size_t>& record, size_t value) {
  size_t known = record.load(std::memory_order_relaxed);
  while (known < value && !record.compare_exchange_weak(known, value, std::memory_order_relaxed)) {
  }
}

void count_block(size_t bytes) {
  raise_to(peak_bytes, bytes_in_use.fetch_add(bytes, std::memory_order_relaxed) + bytes);
  raise_to(largest_block, bytes);
  total_bytes.fetch_add(bytes, std::memory_order_relaxed);
  blocks.fetch_add(1, std::memory_order_relaxed);
}

[[noreturn]] void out_of_memory(uint64_t bytes) {
  fail(ErrorCode::runtime_exception, "out of memory: cannot allocate {} bytes", bytes);
}

size_t addressable(uint64_t bytes) {
  if (bytes > PTRDIFF_MAX) out_of_memory(bytes);
  return static_cast<size_t>(bytes);
}

void* align_up(void* address, size_t alignment) {
  return static_cast<std::byte*>(address) + (-reinterpret_cast<uintptr_t>(address) & (alignment - 1));
}

/// Holds `bytes` after its first aligned address. AddressSanitizer sees a step past a block only if the block
/// is on the heap, and no larger than asked for.
void* heap_block(size_t bytes) {
#if defined(LISSOM_ADDRESS_SANITIZER)
  void* block = nullptr;
  return posix_memalign(&block, memory_alignment, bytes) == 0 ? block : nullptr;
#else
  // Aligning by hand is several times quicker than glibc's aligned_alloc, and fragments less.
  return std::malloc(bytes + memory_alignment - 1);
#endif
}

std::shared_ptr<void> charge(const MemorySource* source, size_t bytes) {
  return source && source->limit ? source->limit->charge(bytes) : nullptr;
}

/// The allocator runs outside the source, so that it may take its own memory from the heap.
std::shared_ptr<void> from_allocator(const MemorySource& source, size_t bytes, bool is_scratch) {
  std::shared_ptr<void> charged = charge(&source, bytes);
  const MemorySource heap;
  const MemorySource::Scope outside(heap);
  std::shared_ptr<void> block =
      is_scratch ? source.allocator->allocate_scratch(bytes) : source.allocator->allocate(bytes);
  if (!charged) return block;
  void* const start = block.get();
  return {start, [block = std::move(block), charged = std::move(charged)](void*) {}};
}

}  // namespace

MemorySource::Scope::Scope(const MemorySource& source)
    : outer_(std::exchange(current_source, source.limit || source.allocator ? &source : nullptr)) {}

MemorySource::Scope::~Scope() { current_source = outer_; }

const MemorySource* MemorySource::current() { return current_source; }

size_t allocated_bytes() { return bytes_in_use.load(std::memory_order_relaxed); }

MemoryStatistics memory_statistics() {
  return {peak_bytes, total_bytes, largest_block, blocks, mappings, unmappings};
}

std::shared_ptr<void> allocate(uint64_t wanted) {
  const size_t bytes = addressable(wanted);
  const MemorySource* source = current_source;
  if (source && source->allocator) return from_allocator(*source, bytes, false);
  std::shared_ptr<void> charged = charge(source, bytes);
  void* block = heap_block(bytes);
  if (!block) out_of_memory(bytes);
  count_block(bytes);
  return {align_up(block, memory_alignment), [block, bytes, charged = std::move(charged)](void*) {
            std::free(block);
            bytes_in_use.fetch_sub(bytes, std::memory_order_relaxed);
          }};
}

std::shared_ptr<void> allocate_pages(uint64_t wanted) {
  const size_t bytes = addressable(wanted);
#if defined(LISSOM_ADDRESS_SANITIZER)
  const bool is_watched = bytes < huge_page_size;
#else
  const bool is_watched = false;
#endif
  if (is_watched || MemorySource::current_allocator()) {
    std::shared_ptr<void> block = allocate(bytes);
    std::memset(block.get(), 0, bytes);
    return block;
  }
  std::shared_ptr<void> charged = charge(current_source, bytes);
  const bool huge = bytes >= huge_page_size;
  const size_t mapped = bytes + (huge ? huge_page_size : 1);
  void* block = os::map_pages(mapped);
  if (!block) out_of_memory(bytes);
  void* start = huge ? align_up(block, huge_page_size) : block;
  if (huge) os::prefer_huge_pages(start, bytes / huge_page_size * huge_page_size);
  count_block(bytes);
  ++mappings;
  return {start, [block, mapped, bytes, charged = std::move(charged)](void*) {
            os::unmap_pages(block, mapped);
            ++unmappings;
            bytes_in_use.fetch_sub(bytes, std::memory_order_relaxed);
          }};
}

std::shared_ptr<void> allocate_scratch(uint64_t bytes) {
  if (MemorySource::current_allocator()) return from_allocator(*current_source, addressable(bytes), true);
  constexpr uint64_t worth_own_pages = 128 << 10;
  return bytes >= worth_own_pages ? allocate_pages(bytes) : allocate(bytes);
}

void require_memory(int64_t bytes) {
  constexpr int64_t surely_small = 1 << 20, worth_asking = 256 << 20;
  if (bytes <= surely_small) return;
  const size_t size = addressable(bytes);
  if (current_source && current_source->limit) current_source->limit->check_fits(size);
  if (bytes < worth_asking) return;
  void* untouched = os::map_pages(size);
  if (!untouched) out_of_memory(size);
  os::unmap_pages(untouched, size);
}

}  // namespace lissom
