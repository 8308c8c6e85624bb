#include "ort/c_api/memory.h"

#include <cstdlib>
#include <forward_list>
#include <mutex>

#include "base/memory/allocation.h"
#include "base/memory/statistics.h"
#include "lissom/system.h"
#include "ort/c_api/hosting.h"
#include "ort/core/key_values.h"
#include "ort/core/shared_arena.h"

namespace lissom::ort {
namespace {

/// A kind of memory with its allocator. Some clients pass what it allocates to free().
struct Heap : OrtAllocator {
  explicit Heap(const OrtMemoryInfo& info)
      : OrtAllocator{ORT_API_VERSION, &take, &give_back, &describe, &take, &report}, memory(info) {
#if defined(__linux__)
    memory.internal = {.name = memory.name.c_str(),
                       .name_size = memory.name.size(),
                       .memory_type = info.memory_type,
                       .allocator_type = info.allocator_type,
                       .device = static_cast<int8_t>(info.device),
                       .access = static_cast<int8_t>(info.access),
                       .id = static_cast<int16_t>(info.id),
                       .vendor = info.vendor};
#endif
  }

#if defined(_WIN32)  // where ONNX Runtime's blocks cannot go to free() either
  static void* take(OrtAllocator*, size_t size) {
    return size > 0 ? _aligned_malloc(size, memory_alignment) : nullptr;
  }
  static void give_back(OrtAllocator*, void* block) { _aligned_free(block); }
#else
  static void* take(OrtAllocator*, size_t size) {
    void* block = nullptr;
    return size > 0 && posix_memalign(&block, memory_alignment, size) == 0 ? block : nullptr;
  }
  static void give_back(OrtAllocator*, void* block) { std::free(block); }
#endif
  static const OrtMemoryInfo* describe(const OrtAllocator* self) {
    return &static_cast<const Heap*>(self)->memory;
  }
  /// What ONNX Runtime reports of a session's arena, but for all the memory that the engine has taken.
  static OrtStatus* report(const OrtAllocator*, OrtKeyValuePairs** out) try {
    const MemoryStatistics counts = memory_statistics();
    const std::pair<const char*, size_t> entries[] = {{"InUse", allocated_bytes()},
                                                      {"MaxInUse", counts.peak_bytes},
                                                      {"TotalAllocated", counts.total_bytes},
                                                      {"MaxAllocSize", counts.largest_block},
                                                      {"NumAllocs", counts.blocks},
                                                      {"NumArenaExtensions", counts.mappings},
                                                      {"NumArenaShrinkages", counts.unmappings}};
    auto stats = std::make_unique<OrtKeyValuePairs>();
    for (const auto& [key, count] : entries) stats->set(key, format_text("{}", count).c_str());
    *out = stats.release();
    return nullptr;
  } catch (...) {
    return status_of_exception("GetStats");
  }

  OrtMemoryInfo memory;
};

Heap& heap_for(const OrtMemoryInfo& memory) {
  // Never destroyed: clients release their objects from exit handlers.
  static auto& mutex = *new std::mutex;
  static auto& heaps = *new std::forward_list<Heap>;
  const std::lock_guard lock(mutex);
  for (Heap& heap : heaps) {
    if (heap.memory == memory) return heap;
  }
  return heaps.emplace_front(memory);
}

Heap& default_heap() {
  static Heap& heap = heap_for({});
  return heap;
}

/// A caller's allocator, whose blocks may have any alignment.
class CallersAllocator final : public Allocator {
 public:
  explicit CallersAllocator(OrtAllocator* allocator) : allocator_(allocator) {}

  std::shared_ptr<void> allocate(size_t bytes) override {
    size_t room = bytes + memory_alignment - 1;
    std::shared_ptr<void> block(allocate_bytes(allocator_, room), ReturnTo{allocator_});
    void* start = block.get();
    return {std::move(block), std::align(memory_alignment, bytes, start, room)};
  }

  void trim() override {
    if (allocator_->version >= 25 && allocator_->Shrink) throw_status(allocator_->Shrink(allocator_));
  }

 private:
  OrtAllocator* allocator_;
};

}  // namespace

std::shared_ptr<Allocator> engine_allocator(OrtAllocator* allocator) {
  return std::make_shared<CallersAllocator>(allocator);
}

const OrtMemoryInfo* cpu_memory() { return &default_heap().memory; }
const OrtMemoryInfo* session_memory() {
  static const Heap& heap = heap_for({.allocator_type = OrtArenaAllocator});
  return &heap.memory;
}
OrtAllocator* default_allocator() { return &default_heap(); }

OrtAllocator* allocator_for(const OrtMemoryInfo& memory) {
  if (OrtAllocator* allocator = memory.is_plain() ? nullptr : provider_allocator(memory)) return allocator;
  check(memory.device == OrtMemoryInfoDeviceType_CPU, "there is no allocator for '{}' memory", memory.name);
  return &heap_for(memory);
}

void* allocate_bytes(OrtAllocator* allocator, size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = allocator->Alloc(allocator, bytes);
  if (!memory) fail(ErrorCode::fail, "the allocator cannot provide {} bytes", bytes);
  return memory;
}

char* duplicate(OrtAllocator* allocator, std::string_view text) {
  auto* copy = static_cast<char*>(allocate_bytes(allocator, text.size() + 1));
  copy[text.copy(copy, text.size())] = '\0';
  return copy;
}

char** duplicate(OrtAllocator* allocator, std::span<const std::string> texts) {
  auto copies = allocate_array<char*>(allocator, texts.size());
  size_t done = 0;
  try {
    for (; done < texts.size(); ++done) copies[done] = duplicate(allocator, texts[done]);
  } catch (...) {
    while (done) allocator->Free(allocator, copies[--done]);
    throw;
  }
  return copies.release();
}

void CreateMemoryInfo(const char* name, OrtAllocatorType type, int id, OrtMemType memory_type,
                      OrtMemoryInfo** out) {
  OrtMemoryInfo info = {.name = name, .allocator_type = type, .memory_type = memory_type, .id = id};
  if (has_word("Cuda Hip Cann DML OpenVINO_GPU WebGPU_Buf WebGPU_Buffer WebNN_Tensor", name)) {
    info.device = OrtMemoryInfoDeviceType_GPU;
  } else if (has_word("OpenVINO_RT_NPU", name)) {
    info.device = OrtMemoryInfoDeviceType_NPU;
  } else if (has_word("CudaPinned HipPinned CannPinned QnnHtpShared", name)) {
    info.access = OrtDeviceMemoryType_HOST_ACCESSIBLE;
    if (info.name != "QnnHtpShared") info.device = OrtMemoryInfoDeviceType_GPU;
  } else {
    check(has_word("Cpu CpuAligned4K", name), "'{}' names no kind of memory: the CPU's is 'Cpu'", name);
    info.id = 0;
  }
  if (info.name == "DML") info.vendor = vendor_microsoft;
  if (info.name.starts_with("Cuda")) info.vendor = vendor_nvidia;
  if (info.name.starts_with("Hip")) info.vendor = vendor_amd_gpu;
  if (info.name.starts_with("OpenVINO")) info.vendor = vendor_intel;
  *out = &heap_for(info).memory;
}

void CreateMemoryInfo_V2(const char* name, OrtMemoryInfoDeviceType device, uint32_t vendor, int32_t id,
                         OrtDeviceMemoryType access, size_t, OrtAllocatorType type, OrtMemoryInfo** out) {
  check(device >= OrtMemoryInfoDeviceType_CPU && device <= OrtMemoryInfoDeviceType_NPU,
        "{} is no type of device", +device);
  const OrtMemType memory_type = access == OrtDeviceMemoryType_DEFAULT ? OrtMemTypeDefault : OrtMemTypeCPU;
  *out = &heap_for({{}, name, type, memory_type, device, access, vendor, id}).memory;
}

void CreateCpuMemoryInfo(OrtAllocatorType type, OrtMemType memory_type, OrtMemoryInfo** out) {
  *out = &heap_for({.allocator_type = type, .memory_type = memory_type}).memory;
}

void ReleaseMemoryInfo(OrtMemoryInfo*) {}

void CompareMemoryInfo(const OrtMemoryInfo* a, const OrtMemoryInfo* b, int* out) { *out = a == b ? 0 : -1; }
void MemoryInfoGetName(const OrtMemoryInfo* info, const char** out) { *out = info->name.c_str(); }
void MemoryInfoGetId(const OrtMemoryInfo* info, int* out) { *out = info->id; }
void MemoryInfoGetMemType(const OrtMemoryInfo* info, OrtMemType* out) { *out = info->memory_type; }
void MemoryInfoGetType(const OrtMemoryInfo* info, OrtAllocatorType* out) { *out = info->allocator_type; }
void MemoryInfoGetDeviceType(const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* out) { *out = info->device; }
OrtDeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo* info) { return info->access; }
uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo* info) { return info->vendor; }

void GetAllocatorWithDefaultOptions(OrtAllocator** out) { *out = default_allocator(); }
void ReleaseAllocator(OrtAllocator*) {}
void AllocatorAlloc(OrtAllocator* allocator, size_t size, void** out) {
  *out = allocate_bytes(allocator, size);
}
void AllocatorFree(OrtAllocator* allocator, void* memory) { allocator->Free(allocator, memory); }

void AllocatorGetInfo(const OrtAllocator* allocator, const OrtMemoryInfo** out) {
  *out = allocator->Info(allocator);
}

void AllocatorGetStats(const OrtAllocator* allocator, OrtKeyValuePairs** out) {
  if (allocator->version < 23 || !allocator->GetStats) return CreateKeyValuePairs(out);
  throw_status(allocator->GetStats(allocator, out));
}

void CreateArenaCfg(size_t limit, int, int, int, OrtArenaCfg** out) { *out = new OrtArenaCfg{limit}; }
void ReleaseArenaCfg(OrtArenaCfg* settings) { delete settings; }

void CreateArenaCfgV2(const char* const* keys, const size_t* values, size_t count, OrtArenaCfg** out) {
  pointers(keys, count, "keys");
  array(values, count, "values");
  OrtArenaCfg settings;
  for (size_t i = 0; i < count; ++i) settings.set(keys[i], values[i]);
  *out = new OrtArenaCfg(settings);
}

}  // namespace lissom::ort
