// The caller's operators (OrtCustomOp), as dynamic steps of the engine.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/function.h"
#include "graph/node.h"
#include "lissom/options.h"
#include "ort/c_api/environment.h"
#include "ort/c_api/types.h"
#include "ort/c_api/values.h"
#include "ort/core/key_values.h"

namespace lissom::ort {

/// What a kernel may ask about its session.
struct KernelSettings {
  OrtLogger logger;
  OrtKeyValuePairs config;
  int threads = 1;
  // Of a plug-in's kernels.
  std::shared_ptr<OrtEp> ep;
  std::shared_ptr<OrtAllocator> device_allocator;
  std::shared_ptr<OrtAllocator> pinned_allocator;
};

}  // namespace lissom::ort

struct OrtOpAttr {
  lissom::Attribute attribute;
};

namespace lissom::ort {

/// Gives a new node copies of the attributes. Of two with one name, the last counts.
void set_attributes(Node& node, std::span<const OrtOpAttr* const> attributes);

}  // namespace lissom::ort

/// What a kernel is made from. It lasts as long as the kernel.
struct OrtKernelInfo {
  const lissom::Node* node;
  std::shared_ptr<const lissom::ort::KernelSettings> settings;
  int since = 1;
  std::vector<OrtValue> constants;       // one for each input: absent where that is no constant
  std::vector<lissom::ValueType> types;  // of a custom node's inputs, then of its outputs
};

/// One call of an operator's own inference.
struct OrtShapeInferContext {
  std::vector<OrtTypeInfo> inputs;
  std::vector<OrtOpAttr> attributes;
  std::span<lissom::ValueType> outputs;
};

/// One call of a kernel.
struct OrtKernelContext {
  const OrtKernelInfo& info;
  int threads;
  std::vector<OrtValue> inputs;
  std::span<const lissom::ElementType> output_types;
  std::vector<OrtValue> outputs;  // absent until the kernel asks for them
  std::vector<OrtValue> targets;  // the caller's tensors for the outputs, or absent; may be empty

  // Of a plug-in's kernels.
  std::optional<lissom::FunctionRef<OrtValue(size_t index, std::span<const int64_t> shape)>> make_output;
  OrtSyncStream* stream = nullptr;
  void* stream_handle = nullptr;
};
