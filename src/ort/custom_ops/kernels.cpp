// What a custom operator's kernel may ask, when it is made and when it runs.
#include <algorithm>

#include "base/threads/thread_pool.h"
#include "ort/c_api/types.h"
#include "ort/custom_ops/custom_operators.h"

namespace lissom::ort {
namespace {

/// The node, once it is known to have the attribute. Kernels try for optional ones, and expect ORT_FAIL.
const Node& having(const OrtKernelInfo* info, const char* name, AttributeKind kind) {
  const Attribute* attribute = info->node->find_attribute(name);
  if (!attribute || attribute->kind() != kind) {
    fail(ErrorCode::fail, "the node has no attribute '{}' of kind {}", name, name_of(kind));
  }
  return *info->node;
}

void check_index(size_t index, size_t count) {
  check(index < count, "the index {} is out of range: there are {}", index, count);
}

const Edge& edge_at(const Edges& edges, size_t index) {
  static const Edge& omitted = *new Edge;
  check_index(index, edges.size());
  return edges[index] ? *edges[index] : omitted;
}

OrtTypeInfo* new_type_of(const OrtKernelInfo& info, const Edge& edge, size_t position) {
  return new_type_info(info.types.empty() ? proven_type(edge.inferred) : info.types[position]);
}

OrtAllocator* kernel_allocator(const KernelSettings& settings, const OrtMemoryInfo& memory) {
  for (OrtAllocator* own : {settings.device_allocator.get(), settings.pinned_allocator.get()}) {
    if (own && own->Info(own)->is_same_place(memory)) return own;
  }
  return allocator_for(memory);
}

}  // namespace

void KernelInfoGetAttribute_float(const OrtKernelInfo* info, const char* name, float* out) {
  *out = having(info, name, AttributeKind::real).real(name);
}

void KernelInfoGetAttribute_int64(const OrtKernelInfo* info, const char* name, int64_t* out) {
  *out = having(info, name, AttributeKind::integer).integer(name);
}

void KernelInfoGetAttribute_string(const OrtKernelInfo* info, const char* name, char* out, size_t* size) {
  copy_out(std::string(having(info, name, AttributeKind::text).text(name)), out, size);
}

void KernelInfoGetAttribute_tensor(const OrtKernelInfo* info, const char* name, OrtAllocator* allocator,
                                   OrtValue** out) {
  *out = new_copy(allocator, having(info, name, AttributeKind::tensor).tensor(name));
}

void KernelInfoGetAttributeArray_float(const OrtKernelInfo* info, const char* name, float* out,
                                       size_t* size) {
  const std::span<const float> list = having(info, name, AttributeKind::reals).reals(name);
  copy_out(list.data(), list.size(), sizeof *out, out, size);
}

void KernelInfoGetAttributeArray_int64(const OrtKernelInfo* info, const char* name, int64_t* out,
                                       size_t* size) {
  const std::span<const int64_t> list = having(info, name, AttributeKind::integers).integers(name);
  copy_out(list.data(), list.size(), sizeof *out, out, size);
}

void KernelInfoGetAttributeArray_string(const OrtKernelInfo* info, const char* name, OrtAllocator* allocator,
                                        char*** out, size_t* size) {
  const std::span<const std::string> list = having(info, name, AttributeKind::texts).texts(name);
  if (out) *out = duplicate(allocator, list);
  *size = list.size();
}

void KernelInfo_GetInputCount(const OrtKernelInfo* info, size_t* out) { *out = info->node->inputs.size(); }
void KernelInfo_GetOutputCount(const OrtKernelInfo* info, size_t* out) { *out = info->node->outputs.size(); }

void KernelInfo_GetInputName(const OrtKernelInfo* info, size_t index, char* out, size_t* size) {
  copy_out(edge_at(info->node->inputs, index).name, out, size);
}

void KernelInfo_GetOutputName(const OrtKernelInfo* info, size_t index, char* out, size_t* size) {
  copy_out(edge_at(info->node->outputs, index).name, out, size);
}

void KernelInfo_GetInputTypeInfo(const OrtKernelInfo* info, size_t index, OrtTypeInfo** out) {
  *out = new_type_of(*info, edge_at(info->node->inputs, index), index);
}

void KernelInfo_GetOutputTypeInfo(const OrtKernelInfo* info, size_t index, OrtTypeInfo** out) {
  *out = new_type_of(*info, edge_at(info->node->outputs, index), info->node->inputs.size() + index);
}

void KernelInfo_GetNodeName(const OrtKernelInfo* info, char* out, size_t* size) {
  copy_out(info->node->name, out, size);
}

void KernelInfo_GetOperatorDomain(const OrtKernelInfo* info, char* out, size_t* size) {
  copy_out(info->node->domain, out, size);
}

void KernelInfo_GetOperatorType(const OrtKernelInfo* info, char* out, size_t* size) {
  copy_out(info->node->type, out, size);
}

void KernelInfo_GetOperatorSinceVersion(const OrtKernelInfo* info, int* out) { *out = info->since; }
void KernelInfo_GetLogger(const OrtKernelInfo* info, const OrtLogger** out) {
  *out = &info->settings->logger;
}

void KernelInfo_GetConfigEntries(const OrtKernelInfo* info, OrtKeyValuePairs** out) {
  *out = new OrtKeyValuePairs(info->settings->config);
}

void KernelInfoGetConstantInput_tensor(const OrtKernelInfo* info, size_t index, int* is_constant,
                                       const OrtValue** out) {
  *is_constant = index < info->constants.size() && info->constants[index].kind == ValueKind::tensor;
  if (*is_constant) *out = &info->constants[index];
}

void KernelInfoGetAllocator(const OrtKernelInfo* info, OrtMemType type, OrtAllocator** out) {
  OrtAllocator* own = type == OrtMemTypeDefault ? info->settings->device_allocator.get() : nullptr;
  *out = own ? own : default_allocator();
}

void CopyKernelInfo(const OrtKernelInfo* info, OrtKernelInfo** out) { *out = new OrtKernelInfo(*info); }
void ReleaseKernelInfo(OrtKernelInfo* info) { delete info; }

void ShapeInferContext_GetInputCount(const OrtShapeInferContext* context, size_t* out) {
  *out = context->inputs.size();
}

// The context owns the result, although the ABI does not make it const.
void ShapeInferContext_GetInputTypeShape(const OrtShapeInferContext* context, size_t index,
                                         OrtTensorTypeAndShapeInfo** out) {
  check_index(index, context->inputs.size());
  *out = reinterpret_cast<OrtTensorTypeAndShapeInfo*>(const_cast<OrtTypeInfo*>(&context->inputs[index]));
}

void ShapeInferContext_GetAttribute(const OrtShapeInferContext* context, const char* name,
                                    const OrtOpAttr** out) {
  for (const OrtOpAttr& each : context->attributes) {
    *out = &each;
    if (each.attribute.name == name) return;
  }
  *out = nullptr;
  fail(ErrorCode::invalid_argument, "the node has no attribute '{}'", name);
}

void ShapeInferContext_SetOutputTypeShape(const OrtShapeInferContext* context, size_t index,
                                          const OrtTensorTypeAndShapeInfo* info) {
  check_index(index, context->outputs.size());
  context->outputs[index] = type_in(info);
}

void KernelContext_GetInputCount(const OrtKernelContext* context, size_t* out) {
  *out = context->inputs.size();
}

void KernelContext_GetOutputCount(const OrtKernelContext* context, size_t* out) {
  *out = context->outputs.size();
}

void KernelContext_GetInput(const OrtKernelContext* context, size_t index, const OrtValue** out) {
  const bool present = index < context->inputs.size() && context->info.node->inputs[index];
  const bool packed = present && context->make_output && context->inputs[index].kind == ValueKind::none;
  *out = present && !packed ? &context->inputs[index] : nullptr;
}

void KernelContext_GetOutput(OrtKernelContext* context, size_t index, const int64_t* shape, size_t rank,
                             OrtValue** out) {
  *out = nullptr;
  if (index >= context->outputs.size() || !context->info.node->outputs[index]) return;
  const std::span dimensions = array(shape, rank, "shape");
  OrtValue& output = context->outputs[index];
  if (output.kind == ValueKind::none) {
    output = context->make_output ? (*context->make_output)(index, dimensions)
                                  : OrtValue(default_allocator(), context->output_types[index], dimensions);
  }
  check(output.shape == Shape(dimensions), "output {} has the shape {} already, not {}", index, output.shape,
        dimensions);
  *out = &output;
}

// The kernel may write to the tensor without asking for its output again, so the tensor becomes that.
void KernelContext_GetPreallocatedOutput(const OrtKernelContext* context, size_t index, OrtValue** out) {
  check_index(index, context->outputs.size());
  OrtValue& output = const_cast<OrtKernelContext*>(context)->outputs[index];
  if (output.kind == ValueKind::none && index < context->targets.size()) output = context->targets[index];
  *out = output.kind == ValueKind::none ? nullptr : &output;
}

void KernelContext_GetLogger(const OrtKernelContext* context, const OrtLogger** out) {
  *out = &context->info.settings->logger;
}

void KernelContext_GetAllocator(const OrtKernelContext* context, const OrtMemoryInfo* memory,
                                OrtAllocator** out) {
  *out = kernel_allocator(*context->info.settings, *memory);
}

void KernelContext_GetScratchBuffer(const OrtKernelContext* context, const OrtMemoryInfo* memory,
                                    size_t bytes, void** out) {
  *out = allocate_bytes(kernel_allocator(*context->info.settings, *memory), bytes);
}

void KernelContext_GetGPUComputeStream(const OrtKernelContext* context, void** out) {
  *out = context->stream_handle;
}
void KernelContext_GetSyncStream(const OrtKernelContext* context, OrtSyncStream** out) {
  *out = context->stream;
}

// Resources belong to the streams of ONNX Runtime's built-in providers.
void KernelContext_GetResource(const OrtKernelContext* context, int, int id, void** out) {
  *out = nullptr;
  fail(ErrorCode::invalid_argument, "there is no resource {}: {}", id,
       context->stream ? "a plug-in's stream has none" : "the kernel runs without a stream");
}

void KernelContext_ParallelFor(const OrtKernelContext* context, void (*task)(void*, size_t), size_t count,
                               size_t batches, void* state) {
  if (count == 0) return;
  batches = batches ? std::min(batches, count) : count;
  const auto bound = [&](size_t batch) { return count / batches * batch + std::min(batch, count % batches); };
  parallel_for(context->threads, static_cast<int64_t>(batches), [&](int64_t batch, int) {
    for (size_t i = bound(batch), end = bound(batch + 1); i < end; ++i) task(state, i);
  });
}

}  // namespace lissom::ort
