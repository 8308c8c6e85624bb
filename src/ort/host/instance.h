// A plug-in's provider in one session: what its parts share.
#pragma once

#include <map>
#include <memory>

#include "ort/core/compiled/context_options.h"
#include "ort/custom_ops/custom_operators.h"
#include "ort/host/device_memory.h"
#include "ort/host/profiler.h"
#include "partition/provider.h"

namespace lissom::ort {

class Instance {
 public:
  /// `options` holds the provider's own as configuration entries.
  Instance(std::span<const OrtEpDevice* const> devices, const OrtSessionOptions& options,
           const OrtLogger& logger);

  void call(std::string_view what, FunctionRef<OrtStatus*()> call) const { factory->call(what, call); }

  /// A constant, where a kernel reads it. While the session loads, all its readers get one copy.
  OrtValue weight(const std::shared_ptr<Constant>& constant, bool on_host);
  void forget_weight(const std::shared_ptr<Constant>& constant) { weights_.erase(constant); }
  void forget_weights() { weights_.clear(); }

  /// A tensor for a kernel's result.
  OrtValue new_tensor(ElementType type, std::span<const int64_t> shape, bool on_host) const;
  /// Whether a kernel can take the caller's tensor for such a result, if it has the size.
  bool can_write(const Value& target, ElementType type, bool on_host) const;
  /// A context without inputs, on the thread's stream.
  OrtKernelContext context(const OrtKernelInfo& info, std::span<const ElementType> output_types) const;
  /// Runs a kernel or a compiled group.
  void dispatch(const Node& node, std::string_view op, RunLog& log, FunctionRef<OrtStatus*()> compute);
  /// Called at the end of a part, whose results another provider may read where they are.
  void hand_over() const;

  const std::shared_ptr<Factory> factory;
  const ContextOptions contexts;
  std::shared_ptr<OrtEp> ep;
  const OrtEpDevice* ep_device = nullptr;
  std::shared_ptr<const DeviceMemory> memory;  // null if it works in the host's
  std::shared_ptr<const KernelSettings> settings;
  PluginProfiler profiler;

 private:
  void create_ep(std::span<const OrtEpDevice* const> devices, const OrtSessionOptions& options,
                 const OrtLogger& logger);
  const OrtEpDevice& main_device(std::span<const OrtEpDevice* const> devices) const;
  std::shared_ptr<OrtAllocator> new_allocator(const OrtMemoryInfo& info) const;

  std::shared_ptr<const DeviceMemory> weight_memory_;
  std::map<std::shared_ptr<Constant>, OrtValue> weights_;
};

}  // namespace lissom::ort
