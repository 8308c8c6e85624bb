#include "ort/host/loader/factory.h"

#include <exception>

#include "ort/host/loader/catalog.h"

namespace lissom::ort {
namespace {

std::string explanation_of(const OrtDeviceEpIncompatibilityDetails& details) {
  std::string text;
  if (details.reasons & OrtDeviceEpIncompatibility_DRIVER_INCOMPATIBLE)
    append_item(text, "the driver is missing or too old, so update it");
  if (details.reasons & OrtDeviceEpIncompatibility_DEVICE_INCOMPATIBLE)
    append_item(text, "it is not supported");
  if (details.reasons & OrtDeviceEpIncompatibility_MISSING_DEPENDENCY)
    append_item(text, "a library is missing");
  if (text.empty() || details.notes.empty()) return text + details.notes;
  return format_text("{} ({})", text, details.notes);
}

}  // namespace

void call_plugin(std::string_view who, std::string_view what, FunctionRef<OrtStatus*()> call) {
  try {
    throw_status(call());
  } catch (const Error& error) {
    const std::string_view message = error.what();
    fail(error.code(), "{} failed {}: {}", who, what, message.substr(0, message.find_last_not_of(" \n") + 1));
  } catch (const std::exception& error) {
    fail(provider_failure, "{} failed {}: {}", who, what, error.what());
  } catch (...) {
    fail(provider_failure, "{} failed {}, with an exception of unknown type", who, what);
  }
}

Factory::Factory(OrtEpFactory* factory, ReleaseEpApiFactoryFn release, std::string path)
    : plugin(factory), library(std::move(path)), name(factory->GetName(factory)), release_(release) {
  const auto get_version = member_since(23, plugin, &OrtEpFactory::GetVersion);
  if (const char* text = get_version ? get_version(plugin) : nullptr) version = text;
}

Factory::~Factory() {
  const auto lock = exclusive_use();
  if (transfer_) transfer_->Release(transfer_);
  for (const auto& [memory, allocator] : allocators_) {
    if (allocator && plugin->ReleaseAllocator) plugin->ReleaseAllocator(plugin, allocator);
  }
  if (OrtStatus* status = release_(plugin)) ReleaseStatus(status);
}

std::shared_ptr<Factory> Factory::of(const OrtEpDevice& device) {
  std::shared_ptr<Factory> factory = device.factory.lock();
  check(factory != nullptr, "the plug-in of this {} device has been unregistered", device.name);
  return factory;
}

void Factory::find_devices() {
  const std::span<const OrtHardwareDevice* const> hardware = hardware_devices();
  std::vector<OrtEpDevice*> found(hardware.size() + 8);  // it may add virtual ones
  size_t count = 0;
  call("to list its devices", [&] {
    return plugin->GetSupportedDevices(plugin, hardware.data(), hardware.size(), found.data(), found.size(),
                                       &count);
  });
  found.resize(std::min(count, found.size()));
  std::erase(found, nullptr);
  for (OrtEpDevice* device : found) {
    device->factory = weak_from_this();
    if (!version.empty()) device->metadata.set("version", version.c_str());
    device->metadata.set("library_path", library.c_str());
    devices.push_back(device);
  }
  if (!devices.empty()) return;
  std::string refused;
  for (const OrtHardwareDevice* device : hardware) {
    const std::string why = explanation_of(objection_to(*device));
    refused +=
        format_text("{}{}{}{}", refused.empty() ? "" : "; ", describe(*device), why.empty() ? "" : ": ", why);
  }
  problem = format_text("{} accepts none of this machine's devices ({})", name, refused);
  const KnownProvider* known = find_known_provider(name);
  if (known && *known->needs) problem += format_text(". {}", known->needs);
}

OrtDeviceEpIncompatibilityDetails Factory::objection_to(const OrtHardwareDevice& hardware) const {
  OrtDeviceEpIncompatibilityDetails details;
  if (const auto ask = member_since(24, plugin, &OrtEpFactory::GetHardwareDeviceIncompatibilityDetails))
    call("to say why it refuses a device", [&] { return ask(plugin, &hardware, &details); });
  return details;
}

std::shared_ptr<OrtAllocator> Factory::adopt(OrtAllocator* allocator, std::shared_ptr<const void> maker) {
  if (!allocator) return nullptr;
  return {allocator, [self = shared_from_this(), maker = std::move(maker)](OrtAllocator* released) {
            const auto lock = self->exclusive_use();
            if (self->plugin->ReleaseAllocator) self->plugin->ReleaseAllocator(self->plugin, released);
          }};
}

OrtAllocator* Factory::shared_allocator(const OrtMemoryInfo& memory, const OrtKeyValuePairs* options) {
  const auto exclusive = exclusive_use();
  const std::lock_guard lock(mutex_);
  for (const auto& [served, allocator] : allocators_) {
    if (served == &memory) return allocator;
  }
  OrtAllocator* allocator = nullptr;
  if (const auto create = member_since(23, plugin, &OrtEpFactory::CreateAllocator))
    call("to make an allocator", [&] { return create(plugin, &memory, options, &allocator); });
  allocators_.emplace_back(&memory, allocator);
  return allocator;
}

OrtDataTransferImpl& Factory::transfer() {
  const std::lock_guard lock(mutex_);
  const auto create = member_since(23, plugin, &OrtEpFactory::CreateDataTransfer);
  if (!transfer_ && create) call("to set up its copies", [&] { return create(plugin, &transfer_); });
  if (!transfer_) fail(provider_failure, "{} has memory of its own, but cannot copy to it", name);
  return *transfer_;
}

std::unique_lock<std::recursive_mutex> Factory::exclusive_use() const {
  static auto& mutex = *new std::recursive_mutex;
  return is_concurrent ? std::unique_lock<std::recursive_mutex>() : std::unique_lock(mutex);
}

void CreateEpDevice(OrtEpFactory* factory, const OrtHardwareDevice* hardware,
                    const OrtKeyValuePairs* metadata, const OrtKeyValuePairs* options, OrtEpDevice** out) {
  const OrtKeyValuePairs none;
  const char* vendor = factory->GetVendor ? factory->GetVendor(factory) : nullptr;
  *out = new OrtEpDevice{hardware, factory->GetName(factory), vendor ? vendor : "",
                         metadata ? *metadata : none, options ? *options : none};
}

void ReleaseEpDevice(OrtEpDevice* device) { delete device; }

void EpDevice_AddAllocatorInfo(OrtEpDevice* device, const OrtMemoryInfo* memory) {
  (memory->allocator_type == OrtReadOnlyAllocator  ? device->weight_memory
   : memory->access == OrtDeviceMemoryType_DEFAULT ? device->memory
                                                   : device->pinned_memory) = memory;
}

void CreateHardwareDevice(OrtHardwareDeviceType type, uint32_t vendor_id, uint32_t device_id,
                          const char* vendor, const OrtKeyValuePairs* metadata, OrtHardwareDevice** out) {
  *out = new OrtHardwareDevice(type, vendor_id, device_id);
  (*out)->vendor = vendor;
  for (size_t i = 0; metadata && i < metadata->keys.size(); ++i)
    (*out)->metadata.set(metadata->keys[i], metadata->values[i]);
}

// An OrtEpDevice outlives its plug-in, and points to it.
void ReleaseHardwareDevice(OrtHardwareDevice*) {}

void DeviceEpIncompatibilityDetails_SetDetails(OrtDeviceEpIncompatibilityDetails* details, uint32_t reasons,
                                               int32_t code, const char* notes) {
  *details = {reasons, code, notes ? notes : ""};
}

void DeviceEpIncompatibilityDetails_GetReasonsBitmask(const OrtDeviceEpIncompatibilityDetails* details,
                                                      uint32_t* out) {
  *out = details->reasons;
}

void DeviceEpIncompatibilityDetails_GetNotes(const OrtDeviceEpIncompatibilityDetails* details,
                                             const char** out) {
  *out = details->notes.empty() ? nullptr : details->notes.c_str();
}

void DeviceEpIncompatibilityDetails_GetErrorCode(const OrtDeviceEpIncompatibilityDetails* details,
                                                 int32_t* out) {
  *out = details->code;
}

void ReleaseDeviceEpIncompatibilityDetails(OrtDeviceEpIncompatibilityDetails* details) { delete details; }

}  // namespace lissom::ort
