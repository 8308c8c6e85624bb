#include "ort/host/loader/catalog.h"

#include "base/text.h"

namespace lissom::ort {
namespace {

// docs/providers.md has a row for each.
constexpr KnownProvider catalog[] = {
    {"CUDAExecutionProvider", "cuda",
     "Unpack the plugin-ep-cuda archive from ONNX Runtime's GitHub releases, and name its folder in "
     "LISSOM_PROVIDER_PATH; the library in the package onnxruntime-gpu is no plug-in",
     "onnxruntime_ep_cuda", "onnxruntime_providers_cuda_plugin onnxruntime_providers_cuda",
     "It needs an NVIDIA GPU, its driver, and the libraries of CUDA and cuDNN"},
    {"NvTensorRTRTXExecutionProvider", "nvtensorrtrtx nv_tensorrt_rtx tensorrt-rtx",
     "Install it with: pip install onnxruntime-ep-nv-tensorrt-rtx-cu13 (or -cu12)",
     "onnxruntime_ep_nv_tensorrt_rtx", "onnxruntime_providers_nv_tensorrt_rtx",
     "It needs an NVIDIA GPU of compute capability 8.6, 8.9, or 12.0 or higher (not an A100 or H100), and a "
     "driver for its version of CUDA"},
    {"TensorrtExecutionProvider", "tensorrt",
     "No plug-in is published for it: use NvTensorRTRTXExecutionProvider (pip install "
     "onnxruntime-ep-nv-tensorrt-rtx-cu13) or CUDAExecutionProvider"},
    {"OpenVINOExecutionProvider",
     "openvino",
     "Install it with: pip install onnxruntime-ep-openvino",
     "onnxruntime_ep_openvino",
     "onnxruntime_providers_openvino_plugin",
     "It takes only Intel's processors; LISSOM_CPU_VENDOR=intel lets it try another x86-64 CPU",
     // It would round floats to bfloat16 where the CPU has that. Lower precision is the user's choice.
     {"load_config", R"({"CPU": {"INFERENCE_PRECISION_HINT": "f32"}})", "load_config"}},
    {"WebGpuExecutionProvider", "webgpu", "Install it with: pip install onnxruntime-ep-webgpu",
     "onnxruntime_ep_webgpu", "onnxruntime_providers_webgpu",
     "It needs a GPU with a recent driver for Vulkan (and libvulkan1), Metal or Direct3D 12; "
     "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1 admits a software one"},
    {"QNNExecutionProvider",
     "qnn",
     "Install it with: pip install --no-deps onnxruntime-qnn",
     "onnxruntime_qnn",
     "onnxruntime_providers_qnn",
     "It needs a Snapdragon's NPU or GPU, and a model with fixed shapes",
     {"backend_type", "htp", "backend_path"},
     true},
    {"MLXExecutionProvider", "mlx", "Install it with: pip install onnxruntime-ep-mlx", "onnxruntime_ep_mlx",
     "", "It needs Apple silicon"},
    {"MIGraphXExecutionProvider", "migraphx",
     "Build its plug-in from onnxruntime-ep-amdgpu and name it in LISSOM_PROVIDER_PATH, or use "
     "WebGpuExecutionProvider (pip install onnxruntime-ep-webgpu)"},
    {"ROCMExecutionProvider", "rocm",
     "No plug-in is published for it: use MIGraphXExecutionProvider, or WebGpuExecutionProvider (pip install "
     "onnxruntime-ep-webgpu)"},
    {"DmlExecutionProvider", "dml directml",
     "No plug-in is published for it: WebGpuExecutionProvider reaches Direct3D 12 GPUs (pip install "
     "onnxruntime-ep-webgpu)"},
    {"CoreMLExecutionProvider", "coreml",
     "No plug-in is published for it: WebGpuExecutionProvider reaches Apple's GPUs through Metal (pip "
     "install "
     "onnxruntime-ep-webgpu)"},
    {"VitisAIExecutionProvider", "vitisai",
     "Its plug-in comes with Windows ML: name that library in LISSOM_PROVIDER_PATH"},
    {"DnnlExecutionProvider", "dnnl onednn",
     "No plug-in is published for it: use CPUExecutionProvider, or OpenVINOExecutionProvider (pip install "
     "onnxruntime-ep-openvino)"},
    {"XnnpackExecutionProvider", "xnnpack", "No plug-in is published for it: use CPUExecutionProvider"},
    {"ACLExecutionProvider", "acl", "No plug-in is published for it: use CPUExecutionProvider"},
};

}  // namespace

std::span<const KnownProvider> known_providers() { return catalog; }

const KnownProvider* find_known_provider(std::string_view name) {
  const std::string wanted = lower_case(name);
  for (const KnownProvider& known : catalog) {
    if (wanted == lower_case(known.name) || has_word(known.aliases, wanted)) return &known;
  }
  return nullptr;
}

const char* remedy_for_missing(std::string_view library) {
  if (library.starts_with("libcuda.") || library.starts_with("libnvidia-")) return "Install NVIDIA's driver";
  if (library.starts_with("libcu") || library.starts_with("libnvrtc"))
    return "Install CUDA and cuDNN, and add their libraries' folder to LD_LIBRARY_PATH";
  if (library.starts_with("libvulkan")) return "Install Vulkan's loader (libvulkan1 on Debian)";
  return "Install it, or add its folder to LD_LIBRARY_PATH";
}

}  // namespace lissom::ort
