// The calls from before plug-ins, which name one provider each. They reach its plug-in, or name the remedy.
#include <cstdlib>
#include <cstring>

#include "ort/c_api/hosting.h"
#include "ort/c_api/memory.h"
#include "ort/core/session_options.h"

// Handles, which hold text under keys.
struct OrtCUDAProviderOptionsV2 : OrtKeyValuePairs {};
struct OrtTensorRTProviderOptionsV2 : OrtKeyValuePairs {};
struct OrtDnnlProviderOptions : OrtKeyValuePairs {};
struct OrtCANNProviderOptions : OrtKeyValuePairs {};

// The leading members of structures that the caller fills in.
struct OrtCUDAProviderOptions {
  int device_id;
  int convolution_search;
  size_t memory_limit;
  int arena_strategy;
  int copies_in_default_stream;
  int has_stream;
  void* stream;
};

struct OrtOpenVINOProviderOptions {
  const char* device_type;
  unsigned char compiles_fast;
  const char* device_id;
  size_t threads;
  const char* cache_folder;
};

/// A caller may fill this in or have it made, and so it cannot be a handle.
struct OrtROCMProviderOptions {
  int device_id;
  char rest[124];
};

namespace lissom::ort {
namespace {

/// These structures all begin with the device's number.
NamedTexts device_in(const void* structure) {
  int id = 0;
  std::memcpy(&id, structure, sizeof id);
  return {{"device_id", format_text("{}", id)}};
}

void update(OrtKeyValuePairs& pairs, const char* const* keys, const char* const* values, size_t count) {
  for (const auto& [key, value] : named_texts(keys, values, count)) pairs.set(key.c_str(), value.c_str());
}

std::string address_text(const void* address) {
  return format_text("{}", reinterpret_cast<uintptr_t>(address));
}

void update_address(OrtKeyValuePairs& pairs, const char* key, const void* address) {
  pairs.set(key, address_text(address).c_str());
  if (std::string_view(key) == "user_compute_stream") pairs.set("has_user_compute_stream", "1");
}

void* address_in(const OrtKeyValuePairs& pairs, const char* key) {
  const char* text = pairs.find(key);
  const auto number = static_cast<uintptr_t>(text ? std::strtoull(text, nullptr, 10) : 0);
  return reinterpret_cast<void*>(number);  // NOLINT(performance-no-int-to-ptr)
}

char* joined(const NamedTexts& options, OrtAllocator* allocator) {
  std::string text;
  for (const auto& [key, value] : options)
    text += format_text("{}{}={}", text.empty() ? "" : ";", key, value);
  return duplicate(allocator, text);
}

}  // namespace

void SessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options,
                                                const OrtCUDAProviderOptions* cuda) {
  static constexpr const char* searches[] = {"EXHAUSTIVE", "HEURISTIC", "DEFAULT"};
  OrtKeyValuePairs pairs;
  pairs.set("device_id", format_text("{}", cuda->device_id).c_str());
  if (static_cast<size_t>(cuda->convolution_search) < std::size(searches))
    pairs.set("cudnn_conv_algo_search", searches[cuda->convolution_search]);
  if (cuda->memory_limit > 0 && cuda->memory_limit < SIZE_MAX / 2)
    pairs.set("gpu_mem_limit", format_text("{}", cuda->memory_limit).c_str());
  if (cuda->has_stream) update_address(pairs, "user_compute_stream", cuda->stream);
  request_provider(*options, {"CUDA", pairs.listed()});
}

void SessionOptionsAppendExecutionProvider_OpenVINO(OrtSessionOptions* options,
                                                    const OrtOpenVINOProviderOptions* openvino) {
  NamedTexts own;
  if (openvino->device_type && *openvino->device_type) own.emplace_back("device_type", openvino->device_type);
  if (openvino->threads) own.emplace_back("num_of_threads", format_text("{}", openvino->threads));
  if (openvino->cache_folder && *openvino->cache_folder)
    own.emplace_back("cache_dir", openvino->cache_folder);
  request_provider(*options, {"OpenVINO", own});
}

void SessionOptionsAppendExecutionProvider_OpenVINO_V2(OrtSessionOptions* options, const char* const* keys,
                                                       const char* const* values, size_t count) {
  request_provider(*options, {"OpenVINO", named_texts(keys, values, count)});
}

void SessionOptionsAppendExecutionProvider_VitisAI(OrtSessionOptions* options, const char* const* keys,
                                                   const char* const* values, size_t count) {
  request_provider(*options, {"VitisAI", named_texts(keys, values, count)});
}

void SessionOptionsAppendExecutionProvider_TensorRT(OrtSessionOptions* options,
                                                    const OrtTensorRTProviderOptions* own) {
  request_provider(*options, {"TensorRT", device_in(own)});
}

void SessionOptionsAppendExecutionProvider_MIGraphX(OrtSessionOptions* options,
                                                    const OrtMIGraphXProviderOptions* own) {
  request_provider(*options, {"MIGraphX", device_in(own)});
}

void SessionOptionsAppendExecutionProvider_ROCM(OrtSessionOptions* options,
                                                const OrtROCMProviderOptions* own) {
  request_provider(*options, {"ROCM", device_in(own)});
}

void CreateROCMProviderOptions(OrtROCMProviderOptions** out) { *out = new OrtROCMProviderOptions{}; }
void ReleaseROCMProviderOptions(OrtROCMProviderOptions* own) { delete own; }

void UpdateROCMProviderOptions(OrtROCMProviderOptions* own, const char* const* keys,
                               const char* const* values, size_t count) {
  for (const auto& [key, value] : named_texts(keys, values, count)) {
    if (key == "device_id") own->device_id = static_cast<int>(std::strtol(value.c_str(), nullptr, 10));
  }
}

void GetROCMProviderOptionsAsString(const OrtROCMProviderOptions* own, OrtAllocator* allocator, char** out) {
  *out = joined(device_in(own), allocator);
}

#define OPTION_HANDLE(Name, Handle, append, provider)                                                  \
  void Create##Name##ProviderOptions(Handle** out) { *out = new Handle; }                              \
  void Release##Name##ProviderOptions(Handle* own) { delete own; }                                     \
  void Update##Name##ProviderOptions(Handle* own, const char* const* keys, const char* const* values,  \
                                     size_t count) {                                                   \
    update(*own, keys, values, count);                                                                 \
  }                                                                                                    \
  void Get##Name##ProviderOptionsAsString(const Handle* own, OrtAllocator* allocator, char** out) {    \
    *out = joined(own->listed(), allocator);                                                           \
  }                                                                                                    \
  void SessionOptionsAppendExecutionProvider_##append(OrtSessionOptions* options, const Handle* own) { \
    request_provider(*options, {provider, own->listed()});                                             \
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
OPTION_HANDLE(CUDA, OrtCUDAProviderOptionsV2, CUDA_V2, "CUDA")
OPTION_HANDLE(TensorRT, OrtTensorRTProviderOptionsV2, TensorRT_V2, "TensorRT")
OPTION_HANDLE(Dnnl, OrtDnnlProviderOptions, Dnnl, "Dnnl")
OPTION_HANDLE(CANN, OrtCANNProviderOptions, CANN, "CANNExecutionProvider")
// NOLINTEND(bugprone-macro-parentheses)
#undef OPTION_HANDLE

void UpdateCUDAProviderOptionsWithValue(OrtCUDAProviderOptionsV2* own, const char* key, void* value) {
  update_address(*own, key, value);
}

void UpdateTensorRTProviderOptionsWithValue(OrtTensorRTProviderOptionsV2* own, const char* key, void* value) {
  update_address(*own, key, value);
}

void GetCUDAProviderOptionsByName(const OrtCUDAProviderOptionsV2* own, const char* key, void** out) {
  *out = address_in(*own, key);
}

void GetTensorRTProviderOptionsByName(const OrtTensorRTProviderOptionsV2* own, const char* key, void** out) {
  *out = address_in(*own, key);
}

}  // namespace lissom::ort
