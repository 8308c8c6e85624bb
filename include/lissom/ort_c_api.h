/* ONNX Runtime's C ABI as Lissom serves it. Include this in place of onnxruntime_c_api.h, not beside it.
 *
 *     const OrtApi* ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
 *
 * The functions are listed in ort_api.def. docs/c-and-cpp.md is the manual. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The release whose ABI this is: the library reports the version 1.N.0. */
#define ORT_API_VERSION 32

/* Paths are UTF-16 on Windows, and UTF-8 elsewhere. */
#ifdef _WIN32
#define ORTCHAR_T wchar_t
#define ORT_TSTR(text) L##text
#define ORT_EXPORT __declspec(dllexport)
#else
#define ORTCHAR_T char
#define ORT_TSTR(text) text
#define ORT_EXPORT __attribute__((visibility("default")))
#endif
#define ORT_API_CALL
/* Marks a pointer that may be null. For an array, that is when its length is zero. */
#define ORT_NULLABLE

/* In C++ an enumeration holds any int, as it does in C, so that the library can check what it is given. */
#ifdef __cplusplus
#define LISSOM_ORT_ENUM(name, ...) enum name : int { __VA_ARGS__ }
#else
#define LISSOM_ORT_ENUM(name, ...) typedef enum name { __VA_ARGS__ } name
#endif

// clang-format off
LISSOM_ORT_ENUM(OrtErrorCode,
  ORT_OK, ORT_FAIL, ORT_INVALID_ARGUMENT, ORT_NO_SUCHFILE, ORT_NO_MODEL, ORT_ENGINE_ERROR,
  ORT_RUNTIME_EXCEPTION, ORT_INVALID_PROTOBUF, ORT_MODEL_LOADED, ORT_NOT_IMPLEMENTED, ORT_INVALID_GRAPH,
  ORT_EP_FAIL, ORT_MODEL_LOAD_CANCELED, ORT_MODEL_REQUIRES_COMPILATION, ORT_NOT_FOUND, ORT_DEVICE_RESET);

/* The last three are not in ONNX's order. */
LISSOM_ORT_ENUM(ONNXTensorElementDataType,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64, ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0);

LISSOM_ORT_ENUM(ONNXType,
  ONNX_TYPE_UNKNOWN, ONNX_TYPE_TENSOR, ONNX_TYPE_SEQUENCE, ONNX_TYPE_MAP, ONNX_TYPE_OPAQUE,
  ONNX_TYPE_SPARSETENSOR, ONNX_TYPE_OPTIONAL);
LISSOM_ORT_ENUM(OrtSparseFormat,
  ORT_SPARSE_UNDEFINED, ORT_SPARSE_COO, ORT_SPARSE_CSRC, ORT_SPARSE_BLOCK_SPARSE = 4);
LISSOM_ORT_ENUM(OrtSparseIndicesFormat,
  ORT_SPARSE_COO_INDICES, ORT_SPARSE_CSR_INNER_INDICES, ORT_SPARSE_CSR_OUTER_INDICES,
  ORT_SPARSE_BLOCK_SPARSE_INDICES);
LISSOM_ORT_ENUM(OrtLoggingLevel,
  ORT_LOGGING_LEVEL_VERBOSE, ORT_LOGGING_LEVEL_INFO, ORT_LOGGING_LEVEL_WARNING, ORT_LOGGING_LEVEL_ERROR,
  ORT_LOGGING_LEVEL_FATAL);
LISSOM_ORT_ENUM(OrtOpAttrType,
  ORT_OP_ATTR_UNDEFINED, ORT_OP_ATTR_INT, ORT_OP_ATTR_INTS, ORT_OP_ATTR_FLOAT, ORT_OP_ATTR_FLOATS,
  ORT_OP_ATTR_STRING, ORT_OP_ATTR_STRINGS, ORT_OP_ATTR_GRAPH, ORT_OP_ATTR_TENSOR);
LISSOM_ORT_ENUM(GraphOptimizationLevel,
  ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED, ORT_ENABLE_LAYOUT, ORT_ENABLE_ALL = 99);
LISSOM_ORT_ENUM(ExecutionMode, ORT_SEQUENTIAL, ORT_PARALLEL);
LISSOM_ORT_ENUM(OrtLanguageProjection,
  ORT_PROJECTION_C, ORT_PROJECTION_CPLUSPLUS, ORT_PROJECTION_CSHARP, ORT_PROJECTION_PYTHON,
  ORT_PROJECTION_JAVA, ORT_PROJECTION_WINML, ORT_PROJECTION_NODEJS);
LISSOM_ORT_ENUM(OrtAllocatorType,
  OrtInvalidAllocator = -1, OrtDeviceAllocator, OrtArenaAllocator, OrtReadOnlyAllocator);
LISSOM_ORT_ENUM(OrtMemType,
  OrtMemTypeCPUInput = -2, OrtMemTypeCPUOutput = -1, OrtMemTypeCPU = -1, OrtMemTypeDefault = 0);
LISSOM_ORT_ENUM(OrtDeviceMemoryType, OrtDeviceMemoryType_DEFAULT, OrtDeviceMemoryType_HOST_ACCESSIBLE = 5);
LISSOM_ORT_ENUM(OrtMemoryInfoDeviceType,
  OrtMemoryInfoDeviceType_CPU, OrtMemoryInfoDeviceType_GPU, OrtMemoryInfoDeviceType_FPGA,
  OrtMemoryInfoDeviceType_NPU);
LISSOM_ORT_ENUM(OrtHardwareDeviceType,
  OrtHardwareDeviceType_CPU, OrtHardwareDeviceType_GPU, OrtHardwareDeviceType_NPU);
LISSOM_ORT_ENUM(OrtExecutionProviderDevicePolicy,
  OrtExecutionProviderDevicePolicy_DEFAULT, OrtExecutionProviderDevicePolicy_PREFER_CPU,
  OrtExecutionProviderDevicePolicy_PREFER_NPU, OrtExecutionProviderDevicePolicy_PREFER_GPU,
  OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE, OrtExecutionProviderDevicePolicy_MAX_EFFICIENCY,
  OrtExecutionProviderDevicePolicy_MIN_OVERALL_POWER);
LISSOM_ORT_ENUM(OrtCompiledModelCompatibility,
  OrtCompiledModelCompatibility_EP_NOT_APPLICABLE, OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL,
  OrtCompiledModelCompatibility_EP_SUPPORTED_PREFER_RECOMPILATION,
  OrtCompiledModelCompatibility_EP_UNSUPPORTED);
LISSOM_ORT_ENUM(OrtCompileApiFlags,
  OrtCompileApiFlags_NONE, OrtCompileApiFlags_ERROR_IF_NO_NODES_COMPILED,
  OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS);
LISSOM_ORT_ENUM(OrtWeightlessSupport,
  OrtWeightlessSupport_NONE, OrtWeightlessSupport_EXTERNAL_ONLY, OrtWeightlessSupport_ALL);
LISSOM_ORT_ENUM(OrtEpContextDataCallbackSupportFlags,
  OrtEpContextDataCallbackSupportFlags_NONE, OrtEpContextDataCallbackSupportFlags_READ,
  OrtEpContextDataCallbackSupportFlags_WRITE);
LISSOM_ORT_ENUM(OrtCustomOpInputOutputCharacteristic,
  INPUT_OUTPUT_REQUIRED, INPUT_OUTPUT_OPTIONAL, INPUT_OUTPUT_VARIADIC);
LISSOM_ORT_ENUM(OrtExternalMemoryHandleType,
  ORT_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_RESOURCE, ORT_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP,
  ORT_EXTERNAL_MEMORY_HANDLE_TYPE_MEMORY_WIN32, ORT_EXTERNAL_MEMORY_HANDLE_TYPE_MEMORY_OPAQUE_FD,
  ORT_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION);
LISSOM_ORT_ENUM(OrtExternalSemaphoreType,
  ORT_EXTERNAL_SEMAPHORE_D3D12_FENCE, ORT_EXTERNAL_SEMAPHORE_VK_TIMELINE_SEMAPHORE_WIN32,
  ORT_EXTERNAL_SEMAPHORE_VK_TIMELINE_SEMAPHORE_OPAQUE_FD);
LISSOM_ORT_ENUM(OrtGraphicsApi, ORT_GRAPHICS_API_NONE, ORT_GRAPHICS_API_D3D12, ORT_GRAPHICS_API_VULKAN);
#undef LISSOM_ORT_ENUM

typedef struct OrtApi OrtApi;
typedef struct OrtApiBase OrtApiBase;
typedef struct OrtAllocator OrtAllocator;
typedef struct OrtCompileApi OrtCompileApi;
typedef struct OrtCustomOp OrtCustomOp;
typedef struct OrtEnvCreationOptions OrtEnvCreationOptions;
typedef struct OrtModelEditorApi OrtModelEditorApi;
typedef struct OrtModelPackageApi OrtModelPackageApi;

/* Handles, whose contents are the library's own. */
#define H(name) typedef struct Ort##name Ort##name;
H(ArenaCfg) H(CustomOpDomain) H(Env) H(EpDevice) H(HardwareDevice) H(IoBinding) H(KernelContext) H(KernelInfo)
H(KeyValuePairs) H(Logger) H(LoraAdapter) H(MapTypeInfo) H(MemoryInfo) H(ModelMetadata) H(Op) H(OpAttr)
H(OptionalTypeInfo) H(PrepackedWeightsContainer) H(RunOptions) H(SequenceTypeInfo) H(Session)
H(SessionOptions) H(ShapeInferContext) H(Status) H(TensorTypeAndShapeInfo) H(ThreadingOptions) H(TypeInfo)
H(Value)
H(Graph) H(Model) H(Node) H(ValueInfo)
H(ExternalInitializerInfo) H(ModelCompilationOptions) H(ModelPackageComponentContext) H(ModelPackageContext)
H(ModelPackageOptions)
/* For the interop API. */
H(ExternalMemoryDescriptor) H(ExternalMemoryHandle) H(ExternalResourceImporter) H(ExternalSemaphoreDescriptor)
H(ExternalSemaphoreHandle) H(ExternalTensorDescriptor) H(GraphicsInteropConfig) H(InteropApi)
/* Types that occur only in functions which Lissom lacks, or whose values it never makes. */
H(CANNProviderOptions) H(CUDAProviderOptions) H(CUDAProviderOptionsV2)
H(DeviceEpIncompatibilityDetails) H(DnnlProviderOptions) H(EpApi) H(EpAssignedNode) H(EpAssignedSubgraph)
H(MIGraphXProviderOptions) H(OpenVINOProviderOptions) H(ROCMProviderOptions) H(SyncStream)
H(TensorRTProviderOptions) H(TensorRTProviderOptionsV2) H(ThreadPoolCallbacksConfig) H(TrainingApi)
#undef H
    // clang-format on

    /* Null means success. Any other status must be given to ReleaseStatus. */
    typedef OrtStatus* OrtStatusPtr;

typedef void (*OrtLoggingFunction)(void* state, OrtLoggingLevel level, const char* category, const char* id,
                                   const char* location, const char* message);
typedef void (*RunAsyncCallbackFn)(void* state, OrtValue** outputs, size_t count, OrtStatus* status);
typedef OrtStatus* (*RegisterCustomOpsFn)(OrtSessionOptions* options, const OrtApiBase* base);
typedef OrtStatus* (*EpSelectionDelegate)(const OrtEpDevice** devices, size_t count,
                                          const OrtKeyValuePairs* model, const OrtKeyValuePairs* runtime,
                                          const OrtEpDevice** chosen, size_t room, size_t* chosen_count,
                                          void* state);
typedef OrtStatus* (*OrtReadNamedBufferFunc)(void* state, const char* name, OrtAllocator* allocator,
                                             void** buffer, size_t* size);
typedef OrtStatus* (*OrtWriteNamedBufferFunc)(void* state, const char* name, const void* buffer, size_t size);
typedef OrtStatus* (*OrtWriteBufferFunc)(void* state, const void* buffer, size_t size);
/* Sets `chosen` to a new description of where it has stored the initializer, or to null for the model. */
typedef OrtStatus* (*OrtGetInitializerLocationFunc)(void* state, const char* name, const OrtValue* value,
                                                    ORT_NULLABLE const OrtExternalInitializerInfo* source,
                                                    OrtExternalInitializerInfo** chosen);
typedef void (*OrtExperimentalFnPtr)(void);
typedef void (*OrtThreadWorkerFn)(void* state);
typedef const struct OrtCustomHandleType* OrtCustomThreadHandle;
typedef OrtCustomThreadHandle (*OrtCustomCreateThreadFn)(void* options, OrtThreadWorkerFn work, void* state);
typedef void (*OrtCustomJoinThreadFn)(OrtCustomThreadHandle thread);

/* A source of memory: the library's or the caller's. `version` says which members exist. */
struct OrtAllocator {
  uint32_t version;
  void* (*Alloc)(OrtAllocator* self, size_t size);
  void (*Free)(OrtAllocator* self, void* memory);
  const OrtMemoryInfo* (*Info)(const OrtAllocator* self);
  void* (*Reserve)(OrtAllocator* self, size_t size);                              /* from 18 */
  OrtStatus* (*GetStats)(const OrtAllocator* self, OrtKeyValuePairs** out);       /* from 23 */
  void* (*AllocOnStream)(OrtAllocator* self, size_t size, OrtSyncStream* stream); /* from 23 */
  OrtStatus* (*Shrink)(OrtAllocator* self);
};

struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t logging_severity_level;
  const char* log_id;
  OrtLoggingFunction custom_logging_function;
  void* custom_logging_param;
  const OrtThreadingOptions* threading_options;
  const OrtKeyValuePairs* config_entries;
};

/* An operator of the caller's. `version` says which members exist. Where both forms of a function are
 * set, the one that returns a status is used. */
struct OrtCustomOp {
  uint32_t version;
  void* (*CreateKernel)(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info);
  const char* (*GetName)(const OrtCustomOp* op);
  const char* (*GetExecutionProviderType)(const OrtCustomOp* op);
  ONNXTensorElementDataType (*GetInputType)(const OrtCustomOp* op, size_t index);
  size_t (*GetInputTypeCount)(const OrtCustomOp* op);
  ONNXTensorElementDataType (*GetOutputType)(const OrtCustomOp* op, size_t index);
  size_t (*GetOutputTypeCount)(const OrtCustomOp* op);
  void (*KernelCompute)(void* kernel, OrtKernelContext* context);
  void (*KernelDestroy)(void* kernel);
  /* From 8. */
  OrtCustomOpInputOutputCharacteristic (*GetInputCharacteristic)(const OrtCustomOp* op, size_t index);
  OrtCustomOpInputOutputCharacteristic (*GetOutputCharacteristic)(const OrtCustomOp* op, size_t index);
  /* From 13. */
  OrtMemType (*GetInputMemoryType)(const OrtCustomOp* op, size_t index);
  /* From 14. */
  int (*GetVariadicInputMinArity)(const OrtCustomOp* op);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp* op);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp* op);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp* op);
  /* From 16. */
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info,
                               void** kernel);
  OrtStatus* (*KernelComputeV2)(void* kernel, OrtKernelContext* context);
  /* From 17. */
  OrtStatus* (*InferOutputShapeFn)(const OrtCustomOp* op, OrtShapeInferContext* context);
  int (*GetStartVersion)(const OrtCustomOp* op);
  int (*GetEndVersion)(const OrtCustomOp* op);
  /* From 18. Lissom calls none of these. */
  size_t (*GetMayInplace)(int** inputs, int** outputs);
  void (*ReleaseMayInplace)(int* inputs, int* outputs);
  size_t (*GetAliasMap)(int** inputs, int** outputs);
  void (*ReleaseAliasMap)(int* inputs, int* outputs);
};

struct OrtApi {
#define ORT_SLOT(Result, name, parameters) Result(*name) parameters;
#define ORT_STUB ORT_SLOT
#include "ort_api.def"
};

struct OrtModelEditorApi {
#define ORT_SLOT(Result, name, parameters) Result(*name) parameters;
#include "ort_editor_api.def"
};

/* A graphics API's resources, as a caller describes them to a plug-in. Each `version` is ORT_API_VERSION. */
struct OrtExternalMemoryDescriptor {
  uint32_t version;
  OrtExternalMemoryHandleType handle_type;
  void* native_handle;
  size_t size_bytes;
  size_t offset_bytes;
};

struct OrtExternalSemaphoreDescriptor {
  uint32_t version;
  OrtExternalSemaphoreType type;
  void* native_handle;
};

struct OrtExternalTensorDescriptor {
  uint32_t version;
  ONNXTensorElementDataType element_type;
  const int64_t* shape;
  size_t rank;
  size_t offset_bytes;
};

struct OrtGraphicsInteropConfig {
  uint32_t version;
  OrtGraphicsApi graphics_api;
  void* command_queue;
  const OrtKeyValuePairs* additional_options;
};

struct OrtInteropApi {
#define ORT_SLOT(Result, name, parameters) Result(*name) parameters;
#include "ort_interop_api.def"
};

struct OrtCompileApi {
#define ORT_SLOT(Result, name, parameters) Result(*name) parameters;
#include "ort_compile_api.def"
};

struct OrtModelPackageApi {
#define ORT_SLOT(Result, name, parameters) Result(*name) parameters;
#include "ort_package_api.def"
};

struct OrtApiBase {
  const OrtApi* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)(void);
};

ORT_EXPORT const OrtApiBase* OrtGetApiBase(void);
ORT_EXPORT OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int use_arena);

#ifdef __cplusplus
}
#endif
