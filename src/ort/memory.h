// Kinds of memory, and allocators.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ort/slots.h"

/// There is one for each distinct description, and it lasts as long as the process.
struct OrtMemoryInfo {
  bool operator==(const OrtMemoryInfo&) const = default;

  bool on_host() const {
    return device == OrtMemoryInfoDeviceType_CPU || access == OrtDeviceMemoryType_HOST_ACCESSIBLE;
  }

  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  OrtMemType memory_type = OrtMemTypeDefault;
  OrtMemoryInfoDeviceType device = OrtMemoryInfoDeviceType_CPU;
  OrtDeviceMemoryType access = OrtDeviceMemoryType_DEFAULT;
  uint32_t vendor = 0;
  int id = 0;
};

namespace lissom::ort {

const OrtMemoryInfo* cpu_memory();
OrtAllocator* default_allocator();

/// The library's allocator for this memory, which lasts as long as the process. Throws for a device's.
OrtAllocator* allocator_for(const OrtMemoryInfo& memory);

/// Memory that goes back to its allocator, unless it is released to the caller.
struct ReturnTo {
  void operator()(void* memory) const { allocator->Free(allocator, memory); }
  OrtAllocator* allocator;
};
template <class T>
using Allocated = std::unique_ptr<T, ReturnTo>;

/// Null for no bytes. Throws if the allocator has too few.
void* allocate_bytes(OrtAllocator* allocator, size_t bytes);

template <class T>
Allocated<T[]> allocate_array(OrtAllocator* allocator, size_t count) {
  return {static_cast<T*>(allocate_bytes(allocator, count * sizeof(T))), {allocator}};
}

/// A terminated copy, for the caller to free.
char* duplicate(OrtAllocator* allocator, std::string_view text);
/// An array of such copies, or null for none.
char** duplicate(OrtAllocator* allocator, std::span<const std::string> texts);

}  // namespace lissom::ort
