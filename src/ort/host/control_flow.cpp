// The kernels that a plug-in asks its host to make for If, Loop and Scan. As in ONNX Runtime, such a kernel
// computes nothing: it tells the host to steer the node, which Lissom does with the CPU's own operator.
#include "ops/core/schema.h"
#include "ort/host/kernel_part.h"

namespace lissom::ort {
namespace {

struct ControlFlowKernel : OrtKernelImpl {
  static void release(OrtKernelImpl* self) {
    const std::unique_ptr<ControlFlowKernel> kernel(static_cast<ControlFlowKernel*>(self));
    if (kernel->loop_helper) kernel->loop_helper->Release(kernel->loop_helper);
    if (kernel->scan_helper) kernel->scan_helper->Release(kernel->scan_helper);
  }

  OrtLoopKernelHelper* loop_helper;
  OrtScanKernelHelper* scan_helper;
};

OrtKernelImpl* new_control_flow_kernel(const OrtKernelInfo& info, std::string_view type,
                                       OrtLoopKernelHelper* loop_helper, OrtScanKernelHelper* scan_helper) {
  const Node& node = *info.node;
  if (!node.domain.empty() || node.type != type)
    fail(ErrorCode::fail, "the node '{}' is a {}, and no {}", node.label(), node.type, type);
  return new ControlFlowKernel{
      {ORT_API_VERSION, 0, nullptr, &ControlFlowKernel::release}, loop_helper, scan_helper};
}

}  // namespace

bool leaves_steering_to_host(const Instance& instance, const OrtKernelRegistry::Entry& entry,
                             const Node& node) {
  const OrtKernelInfo info = {&node, instance.settings, node.schema->since};
  return make_kernel(instance, entry, info)->Release == &ControlFlowKernel::release;
}

void CreateIfKernel(const OrtKernelInfo* info, OrtKernelImpl** out) {
  *out = new_control_flow_kernel(*info, "If", nullptr, nullptr);
}

void CreateLoopKernel(const OrtKernelInfo* info, OrtLoopKernelHelper* helper, OrtKernelImpl** out) {
  check(helper->Release && helper->ConcatOutput, "the helper of a Loop needs Release and ConcatOutput");
  *out = new_control_flow_kernel(*info, "Loop", helper, nullptr);
}

void CreateScanKernel(const OrtKernelInfo* info, OrtScanKernelHelper* helper, OrtKernelImpl** out) {
  check(helper->Release && helper->Transpose, "the helper of a Scan needs Release and Transpose");
  *out = new_control_flow_kernel(*info, "Scan", nullptr, helper);
}

}  // namespace lissom::ort
