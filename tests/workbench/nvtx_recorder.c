// A profiler's injection library, written against NVIDIA's own header. It prints the ranges.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static nvtxDomainHandle_t create_domain(const char* name) {
  static char kept[64];
  snprintf(kept, sizeof kept, "%s", name);
  return (nvtxDomainHandle_t)kept;
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* event) {
  const int valid = event->version == NVTX_VERSION && event->size == NVTX_EVENT_ATTRIB_STRUCT_SIZE &&
                    event->messageType == NVTX_MESSAGE_TYPE_ASCII;
  return printf("%s: %s\n", (const char*)domain, valid ? event->message.ascii : "(invalid)");
}

static int pop(nvtxDomainHandle_t domain) { return printf("%s: end\n", (const char*)domain); }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const NvtxExportTableVersionInfo* version = get_table(NVTX_ETID_VERSIONINFO);
  const NvtxExportTableCallbacks* callbacks = get_table(NVTX_ETID_CALLBACKS);
  if (version->struct_size != sizeof *version || version->version != NVTX_VERSION) return 0;
  if (callbacks->struct_size != sizeof *callbacks) return 0;
  version->SetInjectionNvtxVersion(NVTX_VERSION);

  // Real profilers fill every module.
  const unsigned sizes[] = {0, NVTX_CBID_CORE_SIZE, NVTX_CBID_CUDA_SIZE, NVTX_CBID_OPENCL_SIZE,
                            NVTX_CBID_CUDART_SIZE, NVTX_CBID_CORE2_SIZE, NVTX_CBID_SYNC_SIZE};
  NvtxFunctionTable table;
  unsigned size;
  for (int module = NVTX_CB_MODULE_CORE; module <= NVTX_CB_MODULE_SYNC; ++module) {
    if (!callbacks->GetModuleFunctionTable(module, &table, &size) || size < sizes[module]) return 0;
    for (unsigned i = 1; i < sizes[module]; ++i) *table[i] = NULL;
  }
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
