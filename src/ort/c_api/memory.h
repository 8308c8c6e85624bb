// Kinds of memory, and allocators.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lissom/device.h"
#include "ort/c_api/slots.h"

/// There is one for each distinct description, and it lasts as long as the process.
struct OrtMemoryInfo {
  /// The ABI calls this type opaque, but WebGPU's plug-in copies it as ONNX Runtime's own class. So it starts
  /// with that class's layout on Linux, whatever C++ library this is built with. Elsewhere all is zero,
  /// which reads as an empty name.
  struct InternalLayout {
    bool operator==(const InternalLayout&) const { return true; }  // it follows from the other members

    const char* name = nullptr;  // these three are GNU's std::string
    size_t name_size = 0;
    char short_name[16] = {};
    int32_t memory_type = 0, allocator_type = 0;
    int8_t device = 0, access = 0;
    int16_t id = 0;
    uint32_t vendor = 0;
    uint64_t alignment = 0, spare = 0;
  };

  bool operator==(const OrtMemoryInfo&) const = default;

  bool on_host() const {
    return device == OrtMemoryInfoDeviceType_CPU || access == OrtDeviceMemoryType_HOST_ACCESSIBLE;
  }

  /// Whether it is the host's, and no plug-in's.
  bool is_plain() const {
    return device == OrtMemoryInfoDeviceType_CPU && access == OrtDeviceMemoryType_DEFAULT;
  }
  /// Whether a pointer to one is a pointer to the other.
  bool is_same_place(const OrtMemoryInfo& other) const {
    return device == other.device && access == other.access && vendor == other.vendor && id == other.id;
  }

  InternalLayout internal;
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  OrtMemType memory_type = OrtMemTypeDefault;
  OrtMemoryInfoDeviceType device = OrtMemoryInfoDeviceType_CPU;
  OrtDeviceMemoryType access = OrtDeviceMemoryType_DEFAULT;
  uint32_t vendor = 0;
  int id = 0;
};

namespace lissom::ort {

/// A device that the ABI can describe.
class AbiDevice : public Device {
 public:
  explicit AbiDevice(const OrtMemoryInfo& info) : memory(info) {}

  const OrtMemoryInfo& memory;
};

const OrtMemoryInfo* cpu_memory();
/// The same memory, as ONNX Runtime describes what a session allocates.
const OrtMemoryInfo* session_memory();
OrtAllocator* default_allocator();

/// The library's allocator for this memory, or a plug-in's. Throws for a device that no plug-in has.
OrtAllocator* allocator_for(const OrtMemoryInfo& memory);

/// A caller's allocator of the CPU's memory, as sessions use it.
std::shared_ptr<Allocator> engine_allocator(OrtAllocator* allocator);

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
