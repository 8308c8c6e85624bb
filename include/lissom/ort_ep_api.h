/* The ABI between ONNX Runtime, or Lissom, and the plug-in of an execution provider.
 *
 * A plug-in exports CreateEpFactories and ReleaseEpFactory, and fills in the structures below. Each begins
 * with the API version that it was built for, which says which members exist. A member that is marked
 * optional may be null. docs/providers.md is the manual. */
#pragma once

#include "lissom/ort_c_api.h"

#ifdef __cplusplus
extern "C" {
#define LISSOM_ORT_ENUM(name, ...) enum name : int { __VA_ARGS__ }
#else
#define LISSOM_ORT_ENUM(name, ...) typedef enum name { __VA_ARGS__ } name
#endif

// clang-format off
LISSOM_ORT_ENUM(OrtEpDataLayout, OrtEpDataLayout_NCHW, OrtEpDataLayout_NHWC);
LISSOM_ORT_ENUM(OrtProfilingEventCategory,
  OrtProfilingEventCategory_SESSION, OrtProfilingEventCategory_NODE, OrtProfilingEventCategory_KERNEL,
  OrtProfilingEventCategory_API);
LISSOM_ORT_ENUM(OrtDeviceEpIncompatibilityReason,
  OrtDeviceEpIncompatibility_NONE, OrtDeviceEpIncompatibility_DRIVER_INCOMPATIBLE,
  OrtDeviceEpIncompatibility_DEVICE_INCOMPATIBLE, OrtDeviceEpIncompatibility_MISSING_DEPENDENCY = 4);
LISSOM_ORT_ENUM(OrtGraphCaptureNodeAssignmentPolicy,
  OrtGraphCaptureNodeAssignmentPolicy_ALL_NODES_ON_EP, OrtGraphCaptureNodeAssignmentPolicy_ALLOW_CPU_FOR_SHAPES);
#undef LISSOM_ORT_ENUM

#define H(name) typedef struct Ort##name Ort##name;
/* The plug-in's. */
H(DataTransferImpl) H(Ep) H(EpFactory) H(EpProfilerImpl) H(KernelImpl) H(NodeComputeInfo) H(NodeFusionOptions)
H(LoopKernelHelper) H(ScanKernelHelper) H(SyncNotificationImpl) H(SyncStreamImpl) H(ExternalResourceImporterImpl)
/* The host's handles. */
H(EpContextConfig)
H(DataType) H(EpGraphSupportInfo) H(KernelDef) H(KernelDefBuilder) H(KernelRegistry) H(MemoryDevice)
H(NodeComputeContext) H(ProfilingEvent) H(ProfilingEventsContainer) H(SharedPrePackedWeightCache)
H(OpSchema) H(OpSchemaTypeConstraint)
#undef H

/* A member that Lissom never calls. */
typedef void (*OrtUnusedFn)(void);
// clang-format on

typedef OrtStatus* (*CreateEpApiFactoriesFn)(const char* registered_name, const OrtApiBase* base,
                                             const OrtLogger* logger, OrtEpFactory** factories, size_t room,
                                             size_t* count);
typedef OrtStatus* (*ReleaseEpApiFactoryFn)(OrtEpFactory* factory);
typedef OrtStatus* (*OrtKernelCreateFunc)(void* state, const OrtKernelInfo* info, OrtKernelImpl** out);

/* One provider, for the whole process. */
struct OrtEpFactory {
  uint32_t ort_version_supported;
  const char* (*GetName)(const OrtEpFactory* self);
  const char* (*GetVendor)(const OrtEpFactory* self);
  OrtStatus* (*GetSupportedDevices)(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                                    size_t hardware_count, OrtEpDevice** devices, size_t room, size_t* count);
  OrtStatus* (*CreateEp)(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                         const OrtKeyValuePairs* const* metadata, size_t count,
                         const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** out);
  void (*ReleaseEp)(OrtEpFactory* self, OrtEp* ep);
  /* From 23, and optional. */
  uint32_t (*GetVendorId)(const OrtEpFactory* self);
  const char* (*GetVersion)(const OrtEpFactory* self);
  OrtStatus* (*ValidateCompiledModelCompatibilityInfo)(OrtEpFactory* self,
                                                       const OrtHardwareDevice* const* hardware, size_t count,
                                                       const char* info, OrtCompiledModelCompatibility* out);
  OrtStatus* (*CreateAllocator)(OrtEpFactory* self, const OrtMemoryInfo* memory,
                                const OrtKeyValuePairs* options, OrtAllocator** out);
  void (*ReleaseAllocator)(OrtEpFactory* self, OrtAllocator* allocator);
  OrtStatus* (*CreateDataTransfer)(OrtEpFactory* self, OrtDataTransferImpl** out);
  bool (*IsStreamAware)(const OrtEpFactory* self);
  OrtStatus* (*CreateSyncStreamForDevice)(OrtEpFactory* self, const OrtMemoryDevice* device,
                                          const OrtKeyValuePairs* options, OrtSyncStreamImpl** out);
  /* From 24, and optional. */
  OrtStatus* (*GetHardwareDeviceIncompatibilityDetails)(OrtEpFactory* self, const OrtHardwareDevice* hardware,
                                                        OrtDeviceEpIncompatibilityDetails* details);
  OrtStatus* (*CreateExternalResourceImporterForDevice)(OrtEpFactory* self, const OrtEpDevice* device,
                                                        OrtExternalResourceImporterImpl** out);
  OrtUnusedFn GetNumCustomOpDomains, GetCustomOpDomains;
  /* From 25, and optional. */
  OrtStatus* (*InitGraphicsInterop)(OrtEpFactory* self, const OrtEpDevice* device,
                                    const OrtGraphicsInteropConfig* config);
  OrtStatus* (*DeinitGraphicsInterop)(OrtEpFactory* self, const OrtEpDevice* device);
};

/* A provider in one session. It needs Compile or GetKernelRegistry. All after GetCapability are optional. */
struct OrtEp {
  uint32_t ort_version_supported;
  const char* (*GetName)(const OrtEp* self);
  /* From 23. */
  OrtStatus* (*GetCapability)(OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  OrtStatus* (*Compile)(OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
                        OrtNodeComputeInfo** programs, OrtNode** context_nodes);
  void (*ReleaseNodeComputeInfos)(OrtEp* self, OrtNodeComputeInfo** programs, size_t count);
  OrtStatus* (*GetPreferredDataLayout)(OrtEp* self, OrtEpDataLayout* out);
  OrtStatus* (*ShouldConvertDataLayoutForOp)(OrtEp* self, const char* domain, const char* type,
                                             OrtEpDataLayout layout, int* out);
  OrtStatus* (*SetDynamicOptions)(OrtEp* self, const char* const* keys, const char* const* values,
                                  size_t count);
  OrtStatus* (*OnRunStart)(OrtEp* self, const OrtRunOptions* options);
  OrtStatus* (*OnRunEnd)(OrtEp* self, const OrtRunOptions* options, bool waits);
  OrtStatus* (*CreateAllocator)(OrtEp* self, const OrtMemoryInfo* memory, OrtAllocator** out);
  OrtStatus* (*CreateSyncStreamForDevice)(OrtEp* self, const OrtMemoryDevice* device,
                                          OrtSyncStreamImpl** out);
  const char* (*GetCompiledModelCompatibilityInfo)(OrtEp* self, const OrtGraph* compiled);
  /* From 24. */
  OrtStatus* (*GetKernelRegistry)(OrtEp* self, const OrtKernelRegistry** out);
  OrtStatus* (*IsConcurrentRunSupported)(OrtEp* self, bool* out);
  /* From 25. */
  OrtStatus* (*Sync)(OrtEp* self); /* waits for all work on the device, whoever queued it */
  OrtStatus* (*CreateProfiler)(OrtEp* self, OrtEpProfilerImpl** out);
  /* From 26. */
  bool (*IsGraphCaptureEnabled)(const OrtEp* self);
  bool (*IsGraphCaptured)(const OrtEp* self, int graph_id);
  OrtStatus* (*ReplayGraph)(OrtEp* self, int graph_id); /* the work is complete when it returns */
  OrtGraphCaptureNodeAssignmentPolicy (*GetGraphCaptureNodeAssignmentPolicy)(const OrtEp* self);
  OrtUnusedFn GetAvailableResource;
  /* From 27. */
  OrtStatus* (*OnSessionInitializationEnd)(OrtEp* self);
  OrtStatus* (*GetDefaultMemoryDevice)(const OrtEp* self, const OrtMemoryDevice** out);
  OrtStatus* (*ReleaseCapturedGraph)(OrtEp* self, int graph_id);
  /* From 29. */
  OrtStatus* (*GetWeightlessSupport)(const OrtEp* self, OrtWeightlessSupport* out);
  /* From 31. */
  OrtStatus* (*GetEpContextDataCallbackSupport)(const OrtEp* self, uint32_t* flags);
};

struct OrtNodeFusionOptions {
  uint32_t ort_version_supported;
  bool drop_constant_initializers; /* otherwise they are inputs of each run */
};

/* A compiled group of nodes. */
struct OrtNodeComputeInfo {
  uint32_t ort_version_supported;
  OrtStatus* (*CreateState)(OrtNodeComputeInfo* self, OrtNodeComputeContext* context, void** state);
  OrtStatus* (*Compute)(OrtNodeComputeInfo* self, void* state, OrtKernelContext* context);
  void (*ReleaseState)(OrtNodeComputeInfo* self, void* state);
};

/* The kernel of one node. */
struct OrtKernelImpl {
  uint32_t ort_version_supported;
  uint32_t flags; /* zero */
  OrtStatus* (*Compute)(OrtKernelImpl* self, OrtKernelContext* context);
  void (*Release)(OrtKernelImpl* self);
  /* Optional. An input that it packs is null in each run. */
  OrtStatus* (*PrePackWeight)(OrtKernelImpl* self, const OrtValue* weight, int input, OrtAllocator* allocator,
                              OrtSharedPrePackedWeightCache* cache, bool* packed);
  /* Needed only if PrePackWeight stores buffers in the cache. It gets those, or others with their contents.
   */
  OrtStatus* (*SetSharedPrePackedWeight)(OrtKernelImpl* self, const void* const* buffers, const size_t* sizes,
                                         size_t count, int input);
};

/* What CreateLoopKernel and CreateScanKernel take over. Lissom stacks and transposes on the host, and so
 * calls only Release. */
struct OrtLoopKernelHelper {
  uint32_t ort_version_supported;
  void (*Release)(OrtLoopKernelHelper* self);
  OrtStatus* (*ConcatOutput)(OrtLoopKernelHelper* self, void* stream_handle, const OrtValue* const* trips,
                             size_t count, void* stacked, size_t bytes);
};

struct OrtScanKernelHelper {
  uint32_t ort_version_supported;
  void (*Release)(OrtScanKernelHelper* self);
  OrtStatus* (*Transpose)(OrtScanKernelHelper* self, const size_t* permutation, size_t rank,
                          const OrtValue* input, OrtSyncStream* stream, OrtValue* output);
};

struct OrtDataTransferImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtDataTransferImpl* self);
  bool (*CanCopy)(const OrtDataTransferImpl* self, const OrtMemoryDevice* from, const OrtMemoryDevice* to);
  /* Without streams, the copies are complete when it returns. */
  OrtStatus* (*CopyTensors)(OrtDataTransferImpl* self, const OrtValue** sources, OrtValue** targets,
                            OrtSyncStream** streams, size_t count);
};

/* A queue of work on a device. */
struct OrtSyncStreamImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtSyncStreamImpl* self);
  void* (*GetHandle)(OrtSyncStreamImpl* self);
  OrtStatus* (*CreateNotification)(OrtSyncStreamImpl* self, OrtSyncNotificationImpl** out);
  OrtStatus* (*Flush)(OrtSyncStreamImpl* self);
  OrtStatus* (*OnSessionRunEnd)(OrtSyncStreamImpl* self);
};

/* A point in a stream. */
struct OrtSyncNotificationImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtSyncNotificationImpl* self);
  OrtStatus* (*Activate)(OrtSyncNotificationImpl* self);
  OrtStatus* (*WaitOnDevice)(OrtSyncNotificationImpl* self, OrtSyncStream* waiting);
  OrtStatus* (*WaitOnHost)(OrtSyncNotificationImpl* self);
};

/* Lends a device the resources of a graphics API. Any function may be null. */
struct OrtExternalResourceImporterImpl {
  uint32_t ort_version_supported;
  bool (*CanImportMemory)(const OrtExternalResourceImporterImpl* self, OrtExternalMemoryHandleType type);
  OrtStatus* (*ImportMemory)(OrtExternalResourceImporterImpl* self,
                             const OrtExternalMemoryDescriptor* descriptor, OrtExternalMemoryHandle** out);
  OrtUnusedFn ReleaseMemory;
  OrtStatus* (*CreateTensorFromMemory)(OrtExternalResourceImporterImpl* self,
                                       const OrtExternalMemoryHandle* memory,
                                       const OrtExternalTensorDescriptor* descriptor, OrtValue** out);
  bool (*CanImportSemaphore)(const OrtExternalResourceImporterImpl* self, OrtExternalSemaphoreType type);
  OrtStatus* (*ImportSemaphore)(OrtExternalResourceImporterImpl* self,
                                const OrtExternalSemaphoreDescriptor* descriptor,
                                OrtExternalSemaphoreHandle** out);
  OrtUnusedFn ReleaseSemaphore;
  OrtStatus* (*WaitSemaphore)(OrtExternalResourceImporterImpl* self, OrtExternalSemaphoreHandle* semaphore,
                              OrtSyncStream* stream, uint64_t value);
  OrtStatus* (*SignalSemaphore)(OrtExternalResourceImporterImpl* self, OrtExternalSemaphoreHandle* semaphore,
                                OrtSyncStream* stream, uint64_t value);
  void (*Release)(OrtExternalResourceImporterImpl* self);
};

/* A plug-in's own handles begin with these two. */
struct OrtExternalMemoryHandle {
  uint32_t version;
  const OrtEpDevice* ep_device;
  OrtExternalMemoryDescriptor descriptor;
  void (*Release)(OrtExternalMemoryHandle* self);
};

struct OrtExternalSemaphoreHandle {
  uint32_t version;
  const OrtEpDevice* ep_device;
  OrtExternalSemaphoreDescriptor descriptor;
  void (*Release)(OrtExternalSemaphoreHandle* self);
};

struct OrtEpProfilerImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtEpProfilerImpl* self);
  OrtStatus* (*StartProfiling)(OrtEpProfilerImpl* self, int64_t nanoseconds_into_trace);
  /* These two are optional, and surround each kernel or compiled group. */
  OrtStatus* (*StartEvent)(OrtEpProfilerImpl* self, uint64_t id);
  OrtStatus* (*StopEvent)(OrtEpProfilerImpl* self, uint64_t id, const OrtProfilingEvent* event);
  OrtStatus* (*EndProfiling)(OrtEpProfilerImpl* self, OrtProfilingEventsContainer* events);
};

struct OrtEpApi {
#define ORT_SLOT(Result, name, parameters) Result(*name) parameters;
#define ORT_STUB ORT_SLOT
#include "ort_ep_api.def"
};

#ifdef __cplusplus
}
#endif
