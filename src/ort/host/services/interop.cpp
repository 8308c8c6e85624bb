// The interop API, which hands a graphics API's memory and semaphores to a plug-in.
#include <cstdint>
#include <memory>

#include "ort/c_api/guard.h"
#include "ort/host/loader/factory.h"

struct OrtExternalResourceImporter {
  /// Calls one of the plug-in's functions. `what` completes "it cannot ...".
  template <class Function, class... Arguments>
  void forward(Function OrtExternalResourceImporterImpl::* member, const char* what,
               Arguments... arguments) const {
    if (!(plugin->*member))
      lissom::fail(lissom::ErrorCode::not_implemented, "{} cannot {}", factory->name, what);
    factory->call(lissom::format_text("to {}", what),
                  [&] { return (plugin->*member)(plugin, arguments...); });
  }

  std::shared_ptr<lissom::ort::Factory> factory;
  OrtExternalResourceImporterImpl* plugin;
};

namespace lissom::ort {
namespace interop {
namespace {

using Importer = OrtExternalResourceImporterImpl;

/// Null for the CPU.
std::shared_ptr<Factory> factory_behind(const OrtEpDevice* device) {
  return device == &cpu_device() ? nullptr : Factory::of(*device);
}

template <class Function, class... Arguments>
void forward_graphics(Function OrtEpFactory::* member, const char* what, const OrtEpDevice* device,
                      Arguments... arguments) {
  const std::shared_ptr<Factory> factory = factory_behind(device);
  const Function function = factory ? member_since(25, factory->plugin, member) : nullptr;
  if (!function)
    fail(ErrorCode::not_implemented, "{} cannot share a device with a graphics API", device->name);
  factory->call(what, [&] { return function(factory->plugin, device, arguments...); });
}

void CreateExternalResourceImporterForDevice(const OrtEpDevice* device, OrtExternalResourceImporter** out) {
  *out = nullptr;
  const std::shared_ptr<Factory> factory = factory_behind(device);
  if (!factory) return;
  Importer* made = nullptr;
  if (const auto create =
          member_since(24, factory->plugin, &OrtEpFactory::CreateExternalResourceImporterForDevice))
    factory->call("to make an importer", [&] { return create(factory->plugin, device, &made); });
  if (made) *out = new OrtExternalResourceImporter{factory, made};
}

void ReleaseExternalResourceImporter(OrtExternalResourceImporter* importer) {
  if (importer->plugin->Release) importer->plugin->Release(importer->plugin);
  delete importer;
}

void CanImportMemory(const OrtExternalResourceImporter* importer, OrtExternalMemoryHandleType type,
                     bool* out) {
  *out = importer->plugin->CanImportMemory && importer->plugin->CanImportMemory(importer->plugin, type);
}

void ImportMemory(OrtExternalResourceImporter* importer, const OrtExternalMemoryDescriptor* descriptor,
                  OrtExternalMemoryHandle** out) {
  *out = nullptr;
  importer->forward(&Importer::ImportMemory, "import memory", descriptor, out);
  if (!*out) fail(ErrorCode::fail, "{} imported no memory, and gave no reason", importer->factory->name);
}

void ReleaseExternalMemoryHandle(OrtExternalMemoryHandle* memory) {
  if (memory->Release) memory->Release(memory);
}

void CreateTensorFromMemory(OrtExternalResourceImporter* importer, const OrtExternalMemoryHandle* memory,
                            const OrtExternalTensorDescriptor* descriptor, OrtValue** out) {
  importer->forward(&Importer::CreateTensorFromMemory, "make a tensor of imported memory", memory, descriptor,
                    out);
}

void CanImportSemaphore(const OrtExternalResourceImporter* importer, OrtExternalSemaphoreType type,
                        bool* out) {
  *out = importer->plugin->CanImportSemaphore && importer->plugin->CanImportSemaphore(importer->plugin, type);
}

void ImportSemaphore(OrtExternalResourceImporter* importer, const OrtExternalSemaphoreDescriptor* descriptor,
                     OrtExternalSemaphoreHandle** out) {
  *out = nullptr;
  importer->forward(&Importer::ImportSemaphore, "import a semaphore", descriptor, out);
  if (!*out) fail(ErrorCode::fail, "{} imported no semaphore, and gave no reason", importer->factory->name);
}

void ReleaseExternalSemaphoreHandle(OrtExternalSemaphoreHandle* semaphore) {
  if (semaphore->Release) semaphore->Release(semaphore);
}

void WaitSemaphore(OrtExternalResourceImporter* importer, OrtExternalSemaphoreHandle* semaphore,
                   OrtSyncStream* stream, uint64_t value) {
  importer->forward(&Importer::WaitSemaphore, "wait for a semaphore", semaphore, stream, value);
}

void SignalSemaphore(OrtExternalResourceImporter* importer, OrtExternalSemaphoreHandle* semaphore,
                     OrtSyncStream* stream, uint64_t value) {
  importer->forward(&Importer::SignalSemaphore, "signal a semaphore", semaphore, stream, value);
}

void InitGraphicsInteropForEpDevice(const OrtEpDevice* device, const OrtGraphicsInteropConfig* config) {
  forward_graphics(&OrtEpFactory::InitGraphicsInterop, "to join a graphics API", device, config);
}

void DeinitGraphicsInteropForEpDevice(const OrtEpDevice* device) {
  forward_graphics(&OrtEpFactory::DeinitGraphicsInterop, "to leave a graphics API", device);
}

constinit PaddedTable<OrtInteropApi> table = {{
#define ORT_SLOT ORT_GUARDED_SLOT
#include "lissom/ort_interop_api.def"
}};

}  // namespace
}  // namespace interop

const OrtInteropApi* GetInteropApi() { return interop::table.padded(); }

}  // namespace lissom::ort
