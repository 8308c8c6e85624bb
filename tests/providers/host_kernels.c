/* A plug-in that works in the host's memory. Its Mul packs and shares its weight, and it has the host steer
 * its Scan. The exported variables tell tests what it has seen. */
#include <stdlib.h>
#include <string.h>

#include "lissom/ort_ep_api.h"

#define TRY(call)               \
  do {                          \
    OrtStatus* status = (call); \
    if (status) return status;  \
  } while (0)

const void* last_weight;
const void* last_output;
int resource_error;
int held_helpers;

static const OrtApi* ort;
static const OrtEpApi* ep_api;
static OrtKernelRegistry* registry;

typedef struct {
  OrtKernelImpl base;
  const float* weight;
} Mul;

static OrtStatus* pack(OrtKernelImpl* self, const OrtValue* weight, int input, OrtAllocator* allocator,
                       OrtSharedPrePackedWeightCache* cache, bool* packed) {
  const void* elements;
  size_t bytes;
  void* copy;
  TRY(ort->GetTensorData(weight, &elements));
  TRY(ort->GetTensorSizeInBytes(weight, &bytes));
  copy = memcpy(allocator->Alloc(allocator, bytes), elements, bytes);
  *packed = true;
  return ep_api->SharedPrePackedWeightCache_StoreWeightData(cache, &copy, &bytes, 1);
}

static OrtStatus* take_packed(OrtKernelImpl* self, const void* const* buffers, const size_t* sizes,
                              size_t count, int input) {
  last_weight = ((Mul*)self)->weight = buffers[0];
  return NULL;
}

/* Overwrites its output before it reads its input, so it cannot work in place. */
static OrtStatus* multiply(OrtKernelImpl* self, OrtKernelContext* context) {
  const OrtValue* input;
  OrtValue* output;
  const void* x;
  void *y, *resource;
  ONNXTensorElementDataType type;
  const int64_t* shape;
  size_t rank;
  OrtStatus* refusal = ort->KernelContext_GetResource(context, 1, 0, &resource);
  resource_error = refusal ? (int)ort->GetErrorCode(refusal) : 0;
  ort->ReleaseStatus(refusal);
  TRY(ort->KernelContext_GetInput(context, 0, &input));
  TRY(ort->GetTensorElementTypeAndShapeDataReference(input, &type, &shape, &rank));
  TRY(ort->KernelContext_GetOutput(context, 0, shape, rank, &output));
  TRY(ort->GetTensorData(input, &x));
  TRY(ort->GetTensorMutableData(output, &y));
  memcpy(y, ((Mul*)self)->weight, (size_t)shape[0] * sizeof(float));
  for (int64_t i = 0; i < shape[0]; ++i) ((float*)y)[i] *= ((const float*)x)[i];
  last_output = y;
  return NULL;
}

static void release_mul(OrtKernelImpl* self) { free(self); }

static OrtStatus* create_mul(void* state, const OrtKernelInfo* info, OrtKernelImpl** out) {
  const Mul kernel = {{24, 0, multiply, release_mul, pack, take_packed}, NULL};
  *out = memcpy(malloc(sizeof kernel), &kernel, sizeof kernel);
  return NULL;
}

/* Stands for QMoE, and multiplies four elements by 2. */
static OrtStatus* create_experts(void* state, const OrtKernelInfo* info, OrtKernelImpl** out) {
  static const float twos[] = {2, 2, 2, 2};
  const Mul kernel = {{24, 0, multiply, release_mul, NULL, NULL}, twos};
  *out = memcpy(malloc(sizeof kernel), &kernel, sizeof kernel);
  return NULL;
}

static void release_helper(OrtScanKernelHelper* self) { --held_helpers; }

static OrtStatus* transpose(OrtScanKernelHelper* self, const size_t* permutation, size_t rank,
                            const OrtValue* input, OrtSyncStream* stream, OrtValue* output) {
  return ort->CreateStatus(ORT_NOT_IMPLEMENTED, "only the first axis is scanned");
}

static OrtStatus* create_scan(void* state, const OrtKernelInfo* info, OrtKernelImpl** out) {
  static OrtScanKernelHelper helper = {24, release_helper, transpose};
  TRY(ep_api->CreateScanKernel(info, &helper, out));
  ++held_helpers;
  return NULL;
}

static OrtStatus* add_kernel(const char* domain, const char* type, OrtKernelCreateFunc create) {
  OrtKernelDefBuilder* builder;
  OrtKernelDef* definition;
  TRY(ep_api->CreateKernelDefBuilder(&builder));
  TRY(ep_api->KernelDefBuilder_SetOperatorType(builder, type));
  TRY(ep_api->KernelDefBuilder_SetDomain(builder, domain));
  TRY(ep_api->KernelDefBuilder_SetSinceVersion(builder, *domain ? 1 : 9, 25));
  TRY(ep_api->KernelDefBuilder_Build(builder, &definition));
  TRY(ep_api->KernelRegistry_AddKernel(registry, definition, create, NULL));
  ep_api->ReleaseKernelDef(definition);
  ep_api->ReleaseKernelDefBuilder(builder);
  return NULL;
}

static OrtStatus* claim(OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  const OrtNode* nodes[16];
  size_t count;
  TRY(ort->Graph_GetNumNodes(graph, &count));
  TRY(ort->Graph_GetNodes(graph, nodes, 16));
  for (size_t i = 0; i < count; ++i) TRY(ep_api->EpGraphSupportInfo_AddSingleNode(support, nodes[i]));
  return NULL;
}

static OrtStatus* list_kernels(OrtEp* self, const OrtKernelRegistry** out) {
  *out = registry;
  return NULL;
}

static OrtStatus* create_ep(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                            const OrtKeyValuePairs* const* metadata, size_t count,
                            const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** out) {
  static OrtEp ep = {.ort_version_supported = 24, .GetCapability = claim, .GetKernelRegistry = list_kernels};
  *out = &ep;
  return NULL;
}

static void release_ep(OrtEpFactory* self, OrtEp* ep) {}
static const char* name_of(const OrtEpFactory* self) { return "HostKernels"; }

static OrtStatus* list_devices(OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t offered,
                               OrtEpDevice** devices, size_t room, size_t* count) {
  *count = 1;
  return ep_api->CreateEpDevice(self, hardware[0], NULL, NULL, devices);
}

OrtStatus* CreateEpFactories(const char* name, const OrtApiBase* base, const OrtLogger* logger,
                             OrtEpFactory** factories, size_t room, size_t* count) {
  static OrtEpFactory factory = {.ort_version_supported = 24,
                                 .GetName = name_of,
                                 .GetSupportedDevices = list_devices,
                                 .CreateEp = create_ep,
                                 .ReleaseEp = release_ep};
  ort = base->GetApi(24);
  ep_api = ort->GetEpApi();
  factories[0] = &factory;
  *count = 1;
  TRY(ep_api->CreateKernelRegistry(&registry));
  TRY(add_kernel("", "Mul", create_mul));
  TRY(add_kernel("com.microsoft", "QMoE", create_experts));
  return add_kernel("", "Scan", create_scan);
}

OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  ep_api->ReleaseKernelRegistry(registry);
  return NULL;
}
