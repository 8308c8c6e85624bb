// The shared library's symbols.
#include "ort/slots.h"

const OrtApiBase* OrtGetApiBase() { return &lissom::ort::api_base; }

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions*, int) { return nullptr; }

// Programs built against other builds of ONNX Runtime link these. None reads its arguments.
#define ABSENT_PROVIDER(name)                                                               \
  extern "C" ORT_EXPORT OrtStatus* OrtSessionOptionsAppendExecutionProvider_##name() {      \
    return lissom::ort::not_implemented("OrtSessionOptionsAppendExecutionProvider_" #name); \
  }

ABSENT_PROVIDER(ACL)
ABSENT_PROVIDER(ArmNN)
ABSENT_PROVIDER(CoreML)
ABSENT_PROVIDER(CUDA)
ABSENT_PROVIDER(DML)
ABSENT_PROVIDER(Dnnl)
ABSENT_PROVIDER(MIGraphX)
ABSENT_PROVIDER(Nnapi)
ABSENT_PROVIDER(OpenVINO)
ABSENT_PROVIDER(Rknpu)
ABSENT_PROVIDER(ROCM)
ABSENT_PROVIDER(Tensorrt)
ABSENT_PROVIDER(Tvm)
ABSENT_PROVIDER(VSINPU)
