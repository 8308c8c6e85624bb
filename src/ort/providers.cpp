// Execution providers and their devices. There is one of each: the CPU's.
#include <algorithm>

#include "lissom/system.h"
#include "ort/key_values.h"
#include "ort/memory.h"
#include "ort/session.h"

struct OrtHardwareDevice {
  OrtKeyValuePairs metadata;
};

struct OrtEpDevice {
  OrtHardwareDevice hardware;
  OrtKeyValuePairs metadata;
  OrtKeyValuePairs options;
};

namespace lissom::ort {
namespace {

constexpr const char* cpu_provider = "CPUExecutionProvider";

const OrtEpDevice* const& cpu_device() {
  static const OrtEpDevice* const device = [] {
    auto* made = new OrtEpDevice;
    made->metadata.set("version", api_base.GetVersionString());
    made->hardware.metadata.set("instruction_set", std::string(instruction_set()).c_str());
    return made;
  }();
  return device;
}

template <class T>
void fill(T* out, size_t room, size_t count, T value) {
  check_room(array(out, room, "the array").size(), count, "the array");
  std::fill_n(out, count, value);
}

}  // namespace

void GetAvailableProviders(char*** out, int* count) {
  const std::string names[] = {cpu_provider};
  *out = duplicate(default_allocator(), names);
  *count = 1;
}

void ReleaseAvailableProviders(char** names, int count) {
  for (int i = 0; names && i < count; ++i) AllocatorFree(default_allocator(), names[i]);
  AllocatorFree(default_allocator(), names);
}

void SessionOptionsAppendExecutionProvider(OrtSessionOptions*, const char* name, const char* const*,
                                           const char* const*, size_t) {
  check(has_word("CPU CPUExecutionProvider", name), "the provider '{}' is not supported: there is only {}",
        name, cpu_provider);
}

void SessionOptionsAppendExecutionProvider_V2(OrtSessionOptions*, OrtEnv*, const OrtEpDevice* const* devices,
                                              size_t count, const char* const*, const char* const*, size_t) {
  check(!pointers(devices, count, "devices").empty(), "no device is given");
}

// Every policy falls back to the CPU.
void SessionOptionsSetEpSelectionPolicy(OrtSessionOptions*, OrtExecutionProviderDevicePolicy) {}
void SessionOptionsSetEpSelectionPolicyDelegate(OrtSessionOptions*, EpSelectionDelegate, void*) {}
void SetEpDynamicOptions(OrtSession*, const char* const*, const char* const*, size_t) {}

void GetEpDevices(const OrtEnv*, const OrtEpDevice* const** devices, size_t* count) {
  *devices = &cpu_device();
  *count = 1;
}

void GetNumHardwareDevices(const OrtEnv*, size_t* count) { *count = 1; }

void GetHardwareDevices(const OrtEnv*, const OrtHardwareDevice** devices, size_t room) {
  fill(devices, room, 1, &cpu_device()->hardware);
}

OrtHardwareDeviceType HardwareDevice_Type(const OrtHardwareDevice*) { return OrtHardwareDeviceType_CPU; }
uint32_t HardwareDevice_VendorId(const OrtHardwareDevice*) { return 0; }
const char* HardwareDevice_Vendor(const OrtHardwareDevice*) { return ""; }
uint32_t HardwareDevice_DeviceId(const OrtHardwareDevice*) { return 0; }
const OrtKeyValuePairs* HardwareDevice_Metadata(const OrtHardwareDevice* device) { return &device->metadata; }

const char* EpDevice_EpName(const OrtEpDevice*) { return cpu_provider; }
const char* EpDevice_EpVendor(const OrtEpDevice*) { return "Lissom"; }
const OrtKeyValuePairs* EpDevice_EpMetadata(const OrtEpDevice* device) { return &device->metadata; }
const OrtKeyValuePairs* EpDevice_EpOptions(const OrtEpDevice* device) { return &device->options; }
const OrtHardwareDevice* EpDevice_Device(const OrtEpDevice* device) { return &device->hardware; }

const OrtMemoryInfo* EpDevice_MemoryInfo(const OrtEpDevice*, OrtDeviceMemoryType type) {
  return type == OrtDeviceMemoryType_DEFAULT ? cpu_memory() : nullptr;
}

void CreateSharedAllocator(OrtEnv*, const OrtEpDevice*, OrtDeviceMemoryType, OrtAllocatorType,
                           const OrtKeyValuePairs*, OrtAllocator** out) {
  if (out) *out = default_allocator();
}

void ReleaseSharedAllocator(OrtEnv*, const OrtEpDevice*, OrtDeviceMemoryType) {}

void SessionGetMemoryInfoForInputs(const OrtSession* session, const OrtMemoryInfo** out, size_t room) {
  fill(out, room, session->engine.inputs().size(), cpu_memory());
}

void SessionGetMemoryInfoForOutputs(const OrtSession* session, const OrtMemoryInfo** out, size_t room) {
  fill(out, room, session->engine.outputs().size(), cpu_memory());
}

void SessionGetEpDeviceForInputs(const OrtSession* session, const OrtEpDevice** out, size_t room) {
  fill(out, room, session->engine.inputs().size(), cpu_device());
}

void SessionGetEpDeviceForOutputs(const OrtSession* session, const OrtEpDevice** out, size_t room) {
  fill(out, room, session->engine.outputs().size(), cpu_device());
}

}  // namespace lissom::ort
