// One way to run nodes: a kernel for each, from a registry. The host allocates and copies between them.
#pragma once

#include "transfers.h"

namespace example {

inline constexpr const char* channels_last_domain = "com.ms.internal.nhwc";

/// What a provider's kernels and programs share.
struct Settings {
  /// Queues an operation. Stages that fail later report through the stream.
  void launch(OrtKernelContext* context, const Operation& operation, const Tensors& inputs,
              const Tensor& result) const {
    fail_if(failure, "run");
    submit(get<void*>(ort->KernelContext_GetGPUComputeStream, context), [=, asked = failure, by = drift] {
      fail_if(asked, "stream");
      if (asked != "answer") operation.compute(inputs, result);
      for (float& element : *result.elements) element *= 1 + by;
    });
  }

  std::string failure;
  float drift = 0;  // the relative error of each result, for tests
};

/// A kernel finds its session's provider through KernelInfo_GetEp.
struct ProviderBase : OrtEp {
  Settings settings;
};

struct Kernel : OrtKernelImpl {
  explicit Kernel(const OrtKernelInfo* info)
      : OrtKernelImpl{api_version},
        settings(
            static_cast<const ProviderBase*>(get<const OrtEp*>(ep_api->KernelInfo_GetEp, info))->settings) {
    fail_if(settings.failure, "kernel");
    char type[32];
    size_t size = sizeof type;
    ok(ort->KernelInfo_GetOperatorType(info, type, &size));
    operation.type = type;
    if (operation.type == "Transpose") {
      operation.order.resize(size = 16);
      ok(ort->KernelInfoGetAttributeArray_int64(info, "perm", operation.order.data(), &size));
      operation.order.resize(size);
    }
    if (operation.type == "LayerNormalization")
      operation.epsilon = get<float>(ort->KernelInfoGetAttribute_float, info, "epsilon");
    Release = [](OrtKernelImpl* self) { delete static_cast<Kernel*>(self); };
    Compute = [](OrtKernelImpl* self, OrtKernelContext* context) {
      return reported([&] { static_cast<Kernel*>(self)->compute(context); });
    };
  }

  void compute(OrtKernelContext* context) const {
    const auto input = [&](size_t i) {
      return get<const OrtValue*>(ort->KernelContext_GetInput, context, i);
    };
    if (operation.type.starts_with("Memcpy")) {
      return Transfer::copy(input(0), output(context, 0, shape_of(input(0))),
                            get<void*>(ort->KernelContext_GetGPUComputeStream, context));
    }
    if (operation.type == "Reshape") return reshape(context, input(0), input(1));
    if (operation.type == "ReduceMax") return maximum(context, on_device(input(0)));
    Tensors inputs;
    for (size_t i = 0; i < get<size_t>(ort->KernelContext_GetInputCount, context); ++i)
      inputs.push_back(on_device(input(i)));
    settings.launch(context, operation, inputs,
                    on_device(output(context, 0, operation.result_shape(inputs))));
  }

  /// Its definition puts the sizes on the host, and lets the result be the input's own memory.
  static void reshape(OrtKernelContext* context, const OrtValue* data, const OrtValue* sizes) {
    const auto* first = static_cast<const int64_t*>(get<const void*>(ort->GetTensorData, sizes));
    const Shape from = shape_of(data);
    Shape to(first, first + count_of(shape_of(sizes)));
    for (size_t axis = 0; axis < to.size(); ++axis) to[axis] = to[axis] == 0 ? from.at(axis) : to[axis];
    const int64_t known = count_of(to);
    if (known < 0) std::ranges::replace(to, -1, count_of(from) / -known);
    if (count_of(to) != count_of(from)) throw std::runtime_error("the sizes do not hold the elements");
    const OrtValue* result = output(context, 0, to);
    if (on_device(result).elements != on_device(data).elements)
      Transfer::copy(data, result, get<void*>(ort->KernelContext_GetGPUComputeStream, context));
  }

  /// Its definition puts the result on the host, where it arrives as late as any other work is done.
  static void maximum(OrtKernelContext* context, const Tensor& data) {
    auto* result = static_cast<float*>(get<void*>(ort->GetTensorMutableData, output(context, 0, {})));
    *result = std::numeric_limits<float>::quiet_NaN();
    submit(get<void*>(ort->KernelContext_GetGPUComputeStream, context), [=] {
      *result = -std::numeric_limits<float>::infinity();
      for (int64_t i = 0; i < count_of(data.shape); ++i) *result = std::max(*result, data[i]);
    });
  }

  const Settings& settings;
  Operation operation;
};

/// The host makes the kernel of a Loop, and needs this only to stack the results of the trips.
struct LoopHelper : OrtLoopKernelHelper {
  LoopHelper() : OrtLoopKernelHelper{api_version} {
    Release = [](OrtLoopKernelHelper*) {};
    ConcatOutput = [](OrtLoopKernelHelper*, void* stream, const OrtValue* const* trips, size_t count,
                      void* stacked, size_t) {
      return reported([&] {
        for (size_t i = 0; i < count; ++i) {
          submit(stream, [i, from = on_device(trips[i]), to = memory().at(stacked)] {
            const int64_t size = count_of(from.shape);
            std::copy_n(from.elements->begin(), size, to->begin() + static_cast<int64_t>(i) * size);
          });
        }
      });
    };
  }
};

inline OrtKernelCreateFunc maker_of(const std::string& type) {
  if (type == "If")
    return [](void*, const OrtKernelInfo* info, OrtKernelImpl** out) {
      return ep_api->CreateIfKernel(info, out);
    };
  if (type == "Loop") {
    return [](void*, const OrtKernelInfo* info, OrtKernelImpl** out) {
      static LoopHelper helper;
      return ep_api->CreateLoopKernel(info, &helper, out);
    };
  }
  return [](void*, const OrtKernelInfo* info, OrtKernelImpl** out) {
    return reported([&] { *out = new Kernel(info); });
  };
}

inline OrtKernelRegistry* new_registry(const std::string& provider) {
  struct Row {
    const char* type;
    int first_version, last_version;
    const char* domain = "";
  };
  // The host offers a Conv as the model has it, and converts it only once the provider has claimed that.
  static constexpr Row rows[] = {{"Add", 7, 14},
                                 {"Mul", 7, 14},
                                 {"Relu", 6, 14},
                                 {"Relu", 1, 1, "com.example"},  // an operator that no host knows
                                 {"MatMul", 1, 13},
                                 {"Reshape", 5, 25},
                                 {"Transpose", 1, 25},
                                 {"Conv", 1, 22},
                                 {"Conv", 1, 22, channels_last_domain},
                                 {"LayerNormalization", 17, 17},
                                 {"ReduceMax", 18, 20},
                                 {"TensorScatter", 24, 24},
                                 {"MemcpyFromHost", 1, 1},  // ONNX Runtime's nodes for its transfers
                                 {"MemcpyToHost", 1, 1},
                                 {"If", 1, 25},
                                 {"Loop", 1, 25}};
  auto* registry = get<OrtKernelRegistry*>(ep_api->CreateKernelRegistry);
  const auto* floats =
      get<const OrtDataType*>(ep_api->GetTensorDataType, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  for (const Row& row : rows) {
    auto* builder = get<OrtKernelDefBuilder*>(ep_api->CreateKernelDefBuilder);
    ok(ep_api->KernelDefBuilder_SetOperatorType(builder, row.type));
    ok(ep_api->KernelDefBuilder_SetDomain(builder, row.domain));
    ok(ep_api->KernelDefBuilder_SetSinceVersion(builder, row.first_version, row.last_version));
    ok(ep_api->KernelDefBuilder_SetExecutionProvider(builder, provider.c_str()));
    const std::string type = row.type;
    const int first = 0;
    if (type == "If" || type == "Loop") {
      ok(ep_api->KernelDefBuilder_SetInputMemType(builder, 0, OrtMemTypeCPUInput));
    } else {
      ok(ep_api->KernelDefBuilder_AddTypeConstraint(builder, "T", &floats, 1));
    }
    if (type == "Reshape" || type == "Loop")
      ok(ep_api->KernelDefBuilder_SetInputMemType(builder, 1, OrtMemTypeCPUInput));
    if (type == "MemcpyFromHost")
      ok(ep_api->KernelDefBuilder_SetInputMemType(builder, 0, OrtMemTypeCPUInput));
    if (type == "ReduceMax" || type == "MemcpyToHost")
      ok(ep_api->KernelDefBuilder_SetOutputMemType(builder, 0, OrtMemTypeCPUOutput));
    if (type == "Reshape") ok(ep_api->KernelDefBuilder_AddInputOutputAliases(builder, &first, &first, 1));
    if (type == "Relu" || type == "TensorScatter")
      ok(ep_api->KernelDefBuilder_AddInputOutputMutableAliases(builder, &first, &first, 1));
    auto* definition = get<OrtKernelDef*>(ep_api->KernelDefBuilder_Build, builder);
    ok(ep_api->KernelRegistry_AddKernel(registry, definition, maker_of(type), nullptr));
    ep_api->ReleaseKernelDef(definition);
    ep_api->ReleaseKernelDefBuilder(builder);
  }
  return registry;
}

}  // namespace example
