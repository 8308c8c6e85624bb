// The shared library's symbols.
#include <optional>

#include "ort/c_api/hosting.h"

const OrtApiBase* OrtGetApiBase() { return &lissom::ort::api_base; }

namespace {

OrtStatus* append_provider(const char* function, OrtSessionOptions* options, const char* name,
                           std::optional<int> device = {}) try {
  lissom::check(options, "argument 1 must not be null");
  lissom::ProviderRequest request = {name};
  if (device) request.options.emplace_back("device_id", lissom::format_text("{}", *device));
  lissom::ort::request_provider(*options, std::move(request));
  return nullptr;
} catch (...) {
  return lissom::ort::status_of_exception(function);
}

}  // namespace

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int) {
  return append_provider(__func__, options, "CPU");
}

// Programs built against other builds of ONNX Runtime link these. Some take a device's number, and the
// others a setting that no plug-in has.
#define NUMBERED_PROVIDER(name)                                                     \
  extern "C" ORT_EXPORT OrtStatus* OrtSessionOptionsAppendExecutionProvider_##name( \
      OrtSessionOptions* options, int device) {                                     \
    return append_provider(__func__, options, #name, device);                       \
  }
#define PLAIN_PROVIDER(name)                                                        \
  extern "C" ORT_EXPORT OrtStatus* OrtSessionOptionsAppendExecutionProvider_##name( \
      OrtSessionOptions* options) {                                                 \
    return append_provider(__func__, options, #name);                               \
  }

NUMBERED_PROVIDER(CUDA)
NUMBERED_PROVIDER(DML)
NUMBERED_PROVIDER(MIGraphX)
NUMBERED_PROVIDER(ROCM)
NUMBERED_PROVIDER(Tensorrt)
PLAIN_PROVIDER(ACL)
PLAIN_PROVIDER(ArmNN)
PLAIN_PROVIDER(CoreML)
PLAIN_PROVIDER(Dnnl)
PLAIN_PROVIDER(Nnapi)
PLAIN_PROVIDER(OpenVINO)
PLAIN_PROVIDER(Rknpu)
PLAIN_PROVIDER(Tvm)
PLAIN_PROVIDER(VSINPU)
