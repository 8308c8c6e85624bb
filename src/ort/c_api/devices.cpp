#include "ort/c_api/devices.h"

#include "lissom/placement.h"
#include "lissom/system.h"
#include "ort/c_api/hosting.h"

namespace lissom::ort {

const char* vendor_name(uint32_t vendor) {
  switch (vendor) {
    case vendor_amd_cpu:
    case vendor_amd_gpu: return "AMD";
    case vendor_apple: return "Apple";
    case vendor_intel: return "Intel";
    case vendor_microsoft: return "Microsoft";
    case vendor_nvidia: return "NVIDIA";
    case vendor_qualcomm: return "Qualcomm";
    default: return "";
  }
}

std::span<const OrtHardwareDevice* const> hardware_devices() {
  static const auto& list = *[] {
    static auto& devices = *new std::vector<OrtHardwareDevice>;
    discover_hardware(devices);
    devices[0].metadata.set("instruction_set", std::string(instruction_set()).c_str());
    auto* addresses = new std::vector<const OrtHardwareDevice*>;
    for (const OrtHardwareDevice& device : devices) addresses->push_back(&device);
    return addresses;
  }();
  return list;
}

const OrtEpDevice& cpu_device() {
  static const OrtEpDevice& device = *[] {
    auto* made = new OrtEpDevice{.hardware = hardware_devices()[0], .name = cpu_provider, .vendor = "Lissom"};
    made->metadata.set("version", api_base.GetVersionString());
    made->memory = cpu_memory();
    return made;
  }();
  return device;
}

const OrtMemoryInfo* memory_at(const Location& location) {
  return location.device ? &dynamic_cast<const AbiDevice&>(*location.device).memory : session_memory();
}

const OrtEpDevice* device_at(const OrtSession& session, const Location& location) {
  const OrtEpDevice* device =
      session.providers ? started_device(*session.providers, location.provider) : nullptr;
  return device ? device : &cpu_device();
}

const char* name_of(OrtHardwareDeviceType type) {
  return type == OrtHardwareDeviceType_CPU ? "CPU" : type == OrtHardwareDeviceType_GPU ? "GPU" : "NPU";
}

std::string describe(const OrtHardwareDevice& device) {
  const char* detail = device.metadata.find("Description");
  if (!detail) detail = device.metadata.find("pci_bus_id");
  return format_text("{}{}{}{}{}", device.vendor, device.vendor.empty() ? "" : " ", name_of(device.type),
                     detail ? " " : "", detail ? detail : "");
}

void GetEpDevices(const OrtEnv*, const OrtEpDevice* const** devices, size_t* count) {
  const std::span<const OrtEpDevice* const> all = provider_devices();
  *devices = all.data();
  *count = all.size();
}

void GetNumHardwareDevices(const OrtEnv*, size_t* count) { *count = hardware_devices().size(); }

void GetHardwareDevices(const OrtEnv*, const OrtHardwareDevice** devices, size_t room) {
  check_room(room, hardware_devices().size(), "the array");
  for (const OrtHardwareDevice* device : hardware_devices()) *devices++ = device;
}

OrtHardwareDeviceType HardwareDevice_Type(const OrtHardwareDevice* device) { return device->type; }
uint32_t HardwareDevice_VendorId(const OrtHardwareDevice* device) { return device->vendor_id; }
const char* HardwareDevice_Vendor(const OrtHardwareDevice* device) { return device->vendor.c_str(); }
uint32_t HardwareDevice_DeviceId(const OrtHardwareDevice* device) { return device->device_id; }
const OrtKeyValuePairs* HardwareDevice_Metadata(const OrtHardwareDevice* device) { return &device->metadata; }

const char* EpDevice_EpName(const OrtEpDevice* device) { return device->name.c_str(); }
const char* EpDevice_EpVendor(const OrtEpDevice* device) { return device->vendor.c_str(); }
const OrtKeyValuePairs* EpDevice_EpMetadata(const OrtEpDevice* device) { return &device->metadata; }
const OrtKeyValuePairs* EpDevice_EpOptions(const OrtEpDevice* device) { return &device->options; }
const OrtHardwareDevice* EpDevice_Device(const OrtEpDevice* device) { return device->hardware; }

const OrtMemoryInfo* EpDevice_MemoryInfo(const OrtEpDevice* device, OrtDeviceMemoryType type) {
  if (type != OrtDeviceMemoryType_DEFAULT) return device->pinned_memory;
  return device->memory ? device->memory : cpu_memory();
}

void CreateSharedAllocator(OrtEnv*, const OrtEpDevice* device, OrtDeviceMemoryType type, OrtAllocatorType,
                           const OrtKeyValuePairs* options, OrtAllocator** out) {
  const OrtMemoryInfo* memory = EpDevice_MemoryInfo(device, type);
  OrtAllocator* allocator =
      memory && !memory->is_plain() ? provider_allocator(*memory, options) : default_allocator();
  check(allocator, "{} has no allocator for that memory", device->name);
  if (out) *out = allocator;
}

// Tensors may still hold it.
void ReleaseSharedAllocator(OrtEnv*, const OrtEpDevice*, OrtDeviceMemoryType) {}

}  // namespace lissom::ort
