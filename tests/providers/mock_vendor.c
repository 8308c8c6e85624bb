/* A plug-in that, like TensorRT-RTX, knows NVIDIA's GPUs by their bus addresses. It never starts, and says in
 * its error what it was given. With NUMBERED it numbers its devices itself, as CUDA's does.
 *
 * With IMPORTS it takes the CPU instead. It imports the host's memory, and semaphores that are counters there. */
#include <lissom/ort_ep_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* ort;
ORT_EXPORT int live_objects;
ORT_EXPORT int graphics_api;

static const char* name(const OrtEpFactory* self) { return (void)self, "Vendor"; }

static const char* address_of(const OrtHardwareDevice* hardware) {
  return ort->GetKeyValue(ort->HardwareDevice_Metadata(hardware), "pci_bus_id");
}

static OrtStatus* list_devices(OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t hardware_count,
                               OrtEpDevice** devices, size_t room, size_t* count) {
  OrtStatus* status = NULL;
  *count = 0;
  for (size_t i = 0; i < hardware_count && *count < room && !status; ++i) {
#ifdef IMPORTS
    if (ort->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU) continue;
#else
    if (ort->HardwareDevice_VendorId(hardware[i]) != 0x10de || !address_of(hardware[i])) continue;
#endif
    OrtKeyValuePairs* options;
    ort->CreateKeyValuePairs(&options);
#ifdef NUMBERED
    ort->AddKeyValuePair(options, "device_id", strcmp(address_of(hardware[i]), "0000:2b:00.0") ? "1" : "0");
#endif
    status = ort->GetEpApi()->CreateEpDevice(self, hardware[i], NULL, options, &devices[(*count)++]);
    ort->ReleaseKeyValuePairs(options);
  }
  return status;
}

static OrtStatus* start(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                        const OrtKeyValuePairs* const* metadata, size_t count, const OrtSessionOptions* options,
                        const OrtLogger* logger, OrtEp** out) {
  (void)self, (void)metadata, (void)count, (void)logger, (void)out;
  char id[16] = "none", text[64];
  size_t size = sizeof id;
  ort->ReleaseStatus(ort->GetSessionConfigEntry(options, "ep.vendor.device_id", id, &size));
  snprintf(text, sizeof text, "given %s and device_id %s", address_of(hardware[0]), id);
  return ort->CreateStatus(ORT_EP_FAIL, text);
}

static void stop(OrtEpFactory* self, OrtEp* ep) { (void)self, (void)ep; }

static void* new_object(size_t size) { return ++live_objects, malloc(size); }
static void release_memory(OrtExternalMemoryHandle* self) { --live_objects, free(self); }
static void release_semaphore(OrtExternalSemaphoreHandle* self) { --live_objects, free(self); }
static void release_importer(OrtExternalResourceImporterImpl* self) { --live_objects, free(self); }

static bool can_import(const OrtExternalResourceImporterImpl* self, OrtExternalMemoryHandleType type) {
  return (void)self, type == ORT_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION;
}

static OrtStatus* import_memory(OrtExternalResourceImporterImpl* self, const OrtExternalMemoryDescriptor* given,
                                OrtExternalMemoryHandle** out) {
  if (!can_import(self, given->handle_type)) return ort->CreateStatus(ORT_INVALID_ARGUMENT, "not the host's");
  *out = new_object(sizeof **out);
  **out = (OrtExternalMemoryHandle){ORT_API_VERSION, NULL, *given, release_memory};
  return NULL;
}

static OrtStatus* make_tensor(OrtExternalResourceImporterImpl* self, const OrtExternalMemoryHandle* memory,
                              const OrtExternalTensorDescriptor* tensor, OrtValue** out) {
  (void)self;
  OrtMemoryInfo* cpu;
  OrtStatus* status = ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu);
  if (status) return status;
  return ort->CreateTensorWithDataAsOrtValue(cpu, (char*)memory->descriptor.native_handle + tensor->offset_bytes,
                                             memory->descriptor.size_bytes - tensor->offset_bytes, tensor->shape,
                                             tensor->rank, tensor->element_type, out);
}

static OrtStatus* import_semaphore(OrtExternalResourceImporterImpl* self, const OrtExternalSemaphoreDescriptor* given,
                                   OrtExternalSemaphoreHandle** out) {
  (void)self;
  *out = new_object(sizeof **out);
  **out = (OrtExternalSemaphoreHandle){ORT_API_VERSION, NULL, *given, release_semaphore};
  return NULL;
}

static OrtStatus* signal_semaphore(OrtExternalResourceImporterImpl* self, OrtExternalSemaphoreHandle* semaphore,
                                   OrtSyncStream* stream, uint64_t value) {
  (void)self, (void)stream;
  *(uint64_t*)semaphore->descriptor.native_handle = value;
  return NULL;
}

static OrtStatus* make_importer(OrtEpFactory* self, const OrtEpDevice* device, OrtExternalResourceImporterImpl** out) {
  (void)self, (void)device;
  *out = new_object(sizeof **out);
  **out = (OrtExternalResourceImporterImpl){.ort_version_supported = 25,
                                            .CanImportMemory = can_import,
                                            .ImportMemory = import_memory,
                                            .CreateTensorFromMemory = make_tensor,
                                            .ImportSemaphore = import_semaphore,
                                            .SignalSemaphore = signal_semaphore,
                                            .Release = release_importer};
  return NULL;
}

static OrtStatus* join(OrtEpFactory* self, const OrtEpDevice* device, const OrtGraphicsInteropConfig* config) {
  return (void)self, (void)device, graphics_api = (int)config->graphics_api, NULL;
}

static OrtStatus* leave(OrtEpFactory* self, const OrtEpDevice* device) {
  return (void)self, (void)device, graphics_api = 0, NULL;
}

static OrtStatus* no_transfer(OrtEpFactory* self, OrtDataTransferImpl** out) { return (void)self, *out = NULL, NULL; }
static bool no_streams(const OrtEpFactory* self) { return (void)self, false; }
static const char* version(const OrtEpFactory* self) { return (void)self, "1.0.0"; }

static OrtEpFactory factory = {.ort_version_supported = 25,
                               .GetName = name,
                               .GetVendor = name,
                               .GetVersion = version,
                               .GetSupportedDevices = list_devices,
                               .CreateEp = start,
                               .ReleaseEp = stop,
                               .CreateDataTransfer = no_transfer,
                               .IsStreamAware = no_streams,
                               .CreateExternalResourceImporterForDevice = make_importer,
                               .InitGraphicsInterop = join,
                               .DeinitGraphicsInterop = leave};

ORT_EXPORT OrtStatus* CreateEpFactories(const char* registered, const OrtApiBase* base, const OrtLogger* logger,
                                        OrtEpFactory** factories, size_t room, size_t* count) {
  (void)registered, (void)logger, (void)room;
  ort = base->GetApi(25);
  factories[0] = &factory;
  *count = 1;
  return NULL;
}

ORT_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* released) { return (void)released, NULL; }
