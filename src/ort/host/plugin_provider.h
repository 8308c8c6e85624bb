// A plug-in as placement sees it.
#pragma once

#include <mutex>

#include "ort/host/instance.h"
#include "ort/host/kernel_registry.h"

namespace lissom::ort {

class PluginProvider final : public Provider, private GraphRecorder {
 public:
  PluginProvider(std::span<const OrtEpDevice* const> devices, NamedTexts own_options,
                 const OrtSessionOptions& options, const OrtLogger& logger);

  const std::string& name() const override { return instance_.factory->name; }
  const NamedTexts& options() const override { return options_; }
  const Device* device() const override { return instance_.memory.get(); }
  bool has_kernels() const override;
  bool has_kernel(std::string_view op) const override { return kernels_ && kernels_->entries.contains(op); }
  bool wants_channels_last(const Node& node) const override;

  std::vector<Claim> claim(const Model& model, const Graph& graph) override;
  std::vector<std::unique_ptr<ProviderPartition>> build(const Model& model,
                                                        std::vector<PartitionSource> sources) override;
  void finish_loading() override;

  void follow_caller(const RunOptions& options) const override;
  std::unique_ptr<ProviderRun> start_run(const RunOptions& options) const override;
  const GraphRecorder* recorder() const override { return captures_ ? this : nullptr; }
  void start_trace(double elapsed) override { instance_.profiler.start(instance_.ep.get(), elapsed); }
  void end_trace(std::vector<ProviderEvent>& events) override { instance_.profiler.finish(events); }

  void set_dynamic_options(const NamedTexts& options) const;
  void synchronize() const;
  const OrtEpDevice& ep_device() const { return *instance_.ep_device; }
  /// What it wants noted in a compiled model, to judge later whether a device can run that.
  std::string compatibility_info(const Model& compiled) const;

 private:
  class Share;

  bool allows_cpu_nodes() const override;
  bool is_captured(int id) const override;
  void replay(int id) const override;
  bool release(int id) const override;

  /// Whether a run's work goes to the caller's stream.
  bool works_on(const RunOptions& options) const;
  /// Null if the plug-in has no streams.
  std::unique_ptr<OrtSyncStream> take_stream() const;

  Instance instance_;
  NamedTexts options_;
  const OrtKernelRegistry* kernels_ = nullptr;
  bool captures_ = false;
  std::vector<bool> feeds_constants_;  // by the group of the last claim, from 1

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<OrtSyncStream>> idle_streams_;  // one for each concurrent caller
};

}  // namespace lissom::ort
