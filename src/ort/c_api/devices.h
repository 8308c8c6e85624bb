// Processors, and the providers that can use them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lissom/placement.h"
#include "ort/c_api/memory.h"
#include "ort/core/key_values.h"

namespace lissom::ort {

class Factory;

// Makers' numbers on the PCI bus.
inline constexpr uint32_t vendor_amd_cpu = 0x1022;
inline constexpr uint32_t vendor_amd_gpu = 0x1002;
inline constexpr uint32_t vendor_apple = 0x106b;
inline constexpr uint32_t vendor_intel = 0x8086;
inline constexpr uint32_t vendor_microsoft = 0x1414;
inline constexpr uint32_t vendor_nvidia = 0x10de;
inline constexpr uint32_t vendor_qualcomm = 0x4d4f4351;  // "QCOM", its name in ACPI

/// Empty if it is not well known.
const char* vendor_name(uint32_t vendor);

}  // namespace lissom::ort

struct OrtHardwareDevice {
  OrtHardwareDevice(OrtHardwareDeviceType kind, uint32_t maker, uint32_t model)
      : type(kind), vendor_id(maker), device_id(model), vendor(lissom::ort::vendor_name(maker)) {}

  OrtHardwareDeviceType type;
  uint32_t vendor_id;
  uint32_t device_id;
  std::string vendor;
  OrtKeyValuePairs metadata;
};

struct OrtEpDevice {
  const OrtHardwareDevice* hardware;
  std::string name;  // of the provider
  std::string vendor;
  OrtKeyValuePairs metadata;
  OrtKeyValuePairs options;
  // Each is null unless the provider has such memory.
  const OrtMemoryInfo* memory = nullptr;
  const OrtMemoryInfo* pinned_memory = nullptr;
  const OrtMemoryInfo* weight_memory = nullptr;
  std::weak_ptr<lissom::ort::Factory> factory;
};

namespace lissom::ort {

/// The CPU first. They are looked for once.
std::span<const OrtHardwareDevice* const> hardware_devices();
const OrtEpDevice& cpu_device();

/// The location of a session's input or output, in ONNX Runtime's terms.
const OrtMemoryInfo* memory_at(const Location& location);
const OrtEpDevice* device_at(const OrtSession& session, const Location& location);

/// "CPU", "GPU" or "NPU".
const char* name_of(OrtHardwareDeviceType type);
/// "NVIDIA GPU 0000:01:00.0".
std::string describe(const OrtHardwareDevice& device);

using lissom::name_of;

}  // namespace lissom::ort
