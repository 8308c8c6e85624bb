// The other way to run nodes: a group of them, compiled into one program that manages its own memory.
#pragma once

#include <map>

#include "kernels.h"

namespace example {

struct Program : OrtNodeComputeInfo {
  struct Instruction {
    Operation operation;
    std::vector<std::string> inputs;
    std::string output;
  };

  /// The graph and its initializers are gone after Compile, so this copies all that it needs.
  Program(const OrtGraph* graph, const OrtNode* fused, const Settings& shared)
      : OrtNodeComputeInfo{api_version}, settings(shared) {
    for (const OrtValueInfo* value : list(fused, ort->Node_GetNumInputs, ort->Node_GetInputs))
      inputs.push_back(name_of(value));
    for (const OrtValueInfo* value : list(fused, ort->Node_GetNumOutputs, ort->Node_GetOutputs))
      outputs.push_back(name_of(value));
    for (const OrtValueInfo* value : list(graph, ort->Graph_GetNumInitializers, ort->Graph_GetInitializers)) {
      const auto* tensor = get<const OrtValue*>(ort->ValueInfo_GetInitializerValue, value);
      const auto bytes = get<size_t>(ort->GetTensorSizeInBytes, tensor);
      const Buffer copy = std::make_shared<std::vector<float>>((bytes + 3) / 4);
      // A weight in a mapped file need not be aligned.
      if (bytes > 0) std::memcpy(copy->data(), get<const void*>(ort->GetTensorData, tensor), bytes);
      weights[name_of(value)] = {shape_of(tensor), copy};
    }
    for (const OrtNode* node : list(graph, ort->Graph_GetNumNodes, ort->Graph_GetNodes)) add(node);

    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void**) -> OrtStatus* { return nullptr; };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return reported([&] { static_cast<Program*>(self)->run(context); });
    };
  }

  static Tensor temporary(const Shape& shape) {
    return {shape, std::make_shared<std::vector<float>>(static_cast<size_t>(count_of(shape)))};
  }

  void add(const OrtNode* node) {
    Instruction instruction = {{type_of(node), attribute<int64_t>(node, "perm", ORT_OP_ATTR_INTS)}};
    for (const float epsilon : attribute<float>(node, "epsilon", ORT_OP_ATTR_FLOAT))
      instruction.operation.epsilon = epsilon;
    if (type_of(node) == "Conv" &&
        get<const char*>(ort->Node_GetDomain, node) != std::string(channels_last_domain))
      throw std::runtime_error("a Conv must have its channels last");
    for (const OrtValueInfo* value : list(node, ort->Node_GetNumInputs, ort->Node_GetInputs))
      instruction.inputs.push_back(name_of(value));
    instruction.output = name_of(list(node, ort->Node_GetNumOutputs, ort->Node_GetOutputs)[0]);
    instructions.push_back(std::move(instruction));
  }

  void run(OrtKernelContext* context) const {
    std::map<std::string, Tensor> values = weights;
    for (size_t i = 0; i < inputs.size(); ++i)
      values[inputs[i]] = on_device(get<const OrtValue*>(ort->KernelContext_GetInput, context, i));
    for (const Instruction& instruction : instructions) {
      Tensors arguments;
      for (const std::string& name : instruction.inputs) arguments.push_back(values.at(name));
      const Shape shape = instruction.operation.result_shape(arguments);
      const auto position =
          static_cast<size_t>(std::ranges::find(outputs, instruction.output) - outputs.begin());
      const Tensor result =
          position < outputs.size() ? on_device(output(context, position, shape)) : temporary(shape);
      settings.launch(context, instruction.operation, arguments, values[instruction.output] = result);
    }
  }

  const Settings& settings;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Tensor> weights;
  std::vector<Instruction> instructions;
};

}  // namespace example
