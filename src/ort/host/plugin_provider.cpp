#include "ort/host/plugin_provider.h"

#include <algorithm>
#include <utility>

#include "ort/core/run_options.h"
#include "ort/core/session_options.h"
#include "ort/host/compiled_part.h"
#include "ort/host/graph_view.h"
#include "ort/host/kernel_part.h"

struct OrtEpGraphSupportInfo {
  /// The first claim on a node holds.
  void take(const OrtNode& node, int group) {
    lissom::check(node.graph && &node.graph->graph == &graph,
                  "the node '{}' is not in the graph that was offered", node.node.name);
    if (!claims[node.id].taken()) claims[node.id].group = group;
  }

  const lissom::Graph& graph;
  const OrtKernelRegistry* kernels;
  std::vector<lissom::Claim> claims;
  std::vector<bool> feeds_constants;
};

namespace lissom::ort {

class PluginProvider::Share final : public ProviderRun {
 public:
  Share(const PluginProvider& provider, const RunOptions& options)
      : provider_(provider),
        instance_(provider.instance_),
        lock_(instance_.factory->exclusive_use()),
        own_stream_(provider.works_on(options) ? nullptr : provider.take_stream()),
        stream_(provider.works_on(options) ? static_cast<OrtSyncStream*>(options.stream) : own_stream_.get()),
        scope_(stream_) {
    for (const auto& [key, value] : options.provider_settings ? *options.provider_settings : NamedTexts())
      options_.config.set(key.c_str(), value.c_str());
    OrtEp* ep = instance_.ep.get();
    if (ep->OnRunStart) instance_.call("to start a run", [&] { return ep->OnRunStart(ep, &options_); });
  }

  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;

  /// After a failure the plug-in must still hear of the run's end. Its stream is not used again.
  ~Share() override {
    while (!is_drained_) {
      try {
        has_ended_ ? drain() : end();
      } catch (const Error&) {
        continue;  // the first failure is the one to report
      }
    }
  }

  /// A capture lasts until the run's end, and no stream can be waited for before.
  void finish() override {
    end();
    drain();
    if (!own_stream_ || provider_.recorder()) return;  // a stream that captures may belong to its thread
    const std::lock_guard lock(provider_.mutex_);
    provider_.idle_streams_.push_back(std::move(own_stream_));
  }

 private:
  void end() {
    has_ended_ = true;
    OrtEp* ep = instance_.ep.get();
    if (ep->OnRunEnd) instance_.call("to end a run", [&] { return ep->OnRunEnd(ep, &options_, true); });
  }

  void drain() {
    is_drained_ = true;
    if (!stream_) return;
    OrtSyncStreamImpl* plugin = stream_->plugin;
    stream_->wait();
    if (plugin->OnSessionRunEnd)
      instance_.call("to end a run", [&] { return plugin->OnSessionRunEnd(plugin); });
  }

  const PluginProvider& provider_;
  const Instance& instance_;
  std::unique_lock<std::recursive_mutex> lock_;
  std::unique_ptr<OrtSyncStream> own_stream_;
  OrtSyncStream* stream_;
  StreamScope scope_;
  OrtRunOptions options_;
  bool has_ended_ = false;
  bool is_drained_ = false;
};

PluginProvider::PluginProvider(std::span<const OrtEpDevice* const> devices, NamedTexts own_options,
                               const OrtSessionOptions& options, const OrtLogger& logger)
    : instance_(devices, options, logger), options_(std::move(own_options)) {
  OrtEp* ep = instance_.ep.get();
  const auto lock = instance_.factory->exclusive_use();
  if (const auto ask = member_since(24, ep, &OrtEp::GetKernelRegistry))
    instance_.call("to list its kernels", [&] { return ask(ep, &kernels_); });
  const auto is_enabled = member_since(26, ep, &OrtEp::IsGraphCaptureEnabled);
  captures_ = is_enabled && is_enabled(ep);
  if (captures_ && (!ep->IsGraphCaptured || !ep->ReplayGraph)) {
    captures_ = false;
    logger.log(ORT_LOGGING_LEVEL_WARNING,
               format_text("{} is set to capture graphs, but cannot replay them", name()).c_str());
  }
}

// A compiler may have kernels just for ONNX Runtime's copy nodes.
bool PluginProvider::has_kernels() const {
  return kernels_ && std::ranges::any_of(kernels_->entries, [](const auto& entry) {
           return entry.first != "MemcpyFromHost" && entry.first != "MemcpyToHost";
         });
}

bool PluginProvider::wants_channels_last(const Node& node) const {
  OrtEp* ep = instance_.ep.get();
  OrtEpDataLayout layout = OrtEpDataLayout_NCHW;
  if (ep->GetPreferredDataLayout)
    instance_.call("to name its layout", [&] { return ep->GetPreferredDataLayout(ep, &layout); });
  if (layout != OrtEpDataLayout_NHWC) return false;
  int answer = -1;
  if (ep->ShouldConvertDataLayoutForOp) {
    instance_.call("to name its layout", [&] {
      return ep->ShouldConvertDataLayoutForOp(ep, node.domain.c_str(), node.type.c_str(), layout, &answer);
    });
  }
  return answer != 0;
}

std::vector<Claim> PluginProvider::claim(const Model& model, const Graph& graph) {
  const GraphView view(model, graph);
  OrtEpGraphSupportInfo support = {graph, kernels_, std::vector<Claim>(graph.nodes.size())};
  OrtEp* ep = instance_.ep.get();
  const auto lock = instance_.factory->exclusive_use();
  instance_.call("to choose its nodes", [&] { return ep->GetCapability(ep, &view, &support); });
  const bool has_own_kernels = has_kernels();
  for (size_t i = 0; i < support.claims.size(); ++i) {
    Claim& claim = support.claims[i];
    std::string lack = "it has no kernel for the operator";
    if (claim.group > Claim::kernel) continue;
    const Node& node = *graph.nodes[i];
    if (const OrtKernelRegistry::Entry* entry = has_own_kernels ? kernels_->find(node, lack) : nullptr) {
      if (claim.taken() && node.has_subgraphs() && !leaves_steering_to_host(instance_, *entry, node))
        claim = {};
      if (!claim.taken()) claim.reason = "it has a kernel, but declined the node";
    } else {
      claim = {.reason = has_own_kernels || claim.taken() ? lack : "its compiler declined the node"};
    }
  }
  feeds_constants_ = std::move(support.feeds_constants);
  return std::move(support.claims);
}

std::vector<std::unique_ptr<ProviderPartition>> PluginProvider::build(const Model& model,
                                                                      std::vector<PartitionSource> sources) {
  const auto lock = instance_.factory->exclusive_use();
  std::vector<CompiledSource> groups;
  for (PartitionSource& source : sources) {
    if (source.group != Claim::kernel)
      groups.push_back({std::move(source.graph), feeds_constants_[static_cast<size_t>(source.group - 1)]});
  }
  std::vector<std::unique_ptr<ProviderPartition>> compiled = compile_parts(instance_, model, groups), parts;
  auto next = compiled.begin();
  for (PartitionSource& source : sources) {
    parts.push_back(source.group == Claim::kernel
                        ? new_kernel_part(instance_, *kernels_, std::move(source.graph))
                        : std::move(*next++));
  }
  return parts;
}

void PluginProvider::finish_loading() {
  instance_.forget_weights();
  OrtEp* ep = instance_.ep.get();
  const auto lock = instance_.factory->exclusive_use();
  if (const auto tell = member_since(27, ep, &OrtEp::OnSessionInitializationEnd))
    instance_.call("to finish loading", [&] { return tell(ep); });
}

// A capturing provider records only its own stream.
bool PluginProvider::works_on(const RunOptions& options) const {
  const auto* stream = static_cast<const OrtSyncStream*>(options.stream);
  return stream && !captures_ && instance_.memory && stream->factory == instance_.factory &&
         stream->memory.is_same_place(instance_.memory->memory);
}

void PluginProvider::follow_caller(const RunOptions& options) const {
  if (options.stream && !works_on(options)) static_cast<OrtSyncStream*>(options.stream)->wait();
}

std::unique_ptr<ProviderRun> PluginProvider::start_run(const RunOptions& options) const {
  return std::make_unique<Share>(*this, options);
}

std::unique_ptr<OrtSyncStream> PluginProvider::take_stream() const {
  OrtEp* ep = instance_.ep.get();
  OrtEpFactory* plugin = instance_.factory->plugin;
  if (!instance_.memory || !plugin->IsStreamAware || !plugin->IsStreamAware(plugin)) return nullptr;
  if (const std::lock_guard lock(mutex_); !idle_streams_.empty()) {
    std::unique_ptr<OrtSyncStream> stream = std::move(idle_streams_.back());
    idle_streams_.pop_back();
    return stream;
  }
  const OrtMemoryInfo& memory = instance_.memory->memory;
  OrtSyncStreamImpl* made = nullptr;
  instance_.call("to make a stream", [&] {
    return ep->CreateSyncStreamForDevice
               ? ep->CreateSyncStreamForDevice(ep, place_of(memory), &made)
               : plugin->CreateSyncStreamForDevice(plugin, place_of(memory), nullptr, &made);
  });
  return made ? std::make_unique<OrtSyncStream>(instance_.factory, made, memory) : nullptr;
}

void PluginProvider::set_dynamic_options(const NamedTexts& options) const {
  OrtEp* ep = instance_.ep.get();
  if (!ep->SetDynamicOptions) return;
  std::vector<const char*> keys, values;
  for (const auto& [key, value] : options) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  const auto lock = instance_.factory->exclusive_use();
  instance_.call("to change its options",
                 [&] { return ep->SetDynamicOptions(ep, keys.data(), values.data(), keys.size()); });
}

void PluginProvider::synchronize() const {
  OrtEp* ep = instance_.ep.get();
  const auto lock = instance_.factory->exclusive_use();
  if (const auto wait = member_since(25, ep, &OrtEp::Sync))
    instance_.call("to wait for its device", [&] { return wait(ep); });
}

bool PluginProvider::allows_cpu_nodes() const {
  const OrtEp* ep = instance_.ep.get();
  return ep->GetGraphCaptureNodeAssignmentPolicy &&
         ep->GetGraphCaptureNodeAssignmentPolicy(ep) ==
             OrtGraphCaptureNodeAssignmentPolicy_ALLOW_CPU_FOR_SHAPES;
}

bool PluginProvider::is_captured(int id) const {
  const auto lock = instance_.factory->exclusive_use();
  return instance_.ep->IsGraphCaptured(instance_.ep.get(), id);
}

void PluginProvider::replay(int id) const {
  OrtEp* ep = instance_.ep.get();
  const auto lock = instance_.factory->exclusive_use();
  instance_.call("to replay a graph", [&] { return ep->ReplayGraph(ep, id); });
}

bool PluginProvider::release(int id) const {
  OrtEp* ep = instance_.ep.get();
  const auto lock = instance_.factory->exclusive_use();
  const auto release_graph = member_since(27, ep, &OrtEp::ReleaseCapturedGraph);
  if (release_graph) instance_.call("to release a graph", [&] { return release_graph(ep, id); });
  return release_graph != nullptr;
}

std::string PluginProvider::compatibility_info(const Model& compiled) const {
  OrtEp* ep = instance_.ep.get();
  if (!ep->GetCompiledModelCompatibilityInfo) return {};
  const GraphView view(compiled, compiled.graph);
  const auto lock = instance_.factory->exclusive_use();
  const char* info = ep->GetCompiledModelCompatibilityInfo(ep, &view);
  return info ? info : "";
}

void EpGraphSupportInfo_AddNodesToFuse(OrtEpGraphSupportInfo* support, const OrtNode* const* nodes,
                                       size_t count, const OrtNodeFusionOptions* options) {
  support->feeds_constants.push_back(!options || !options->drop_constant_initializers);
  for (const OrtNode* node : pointers(nodes, count, "nodes"))
    support->take(*node, static_cast<int>(support->feeds_constants.size()));
}

void EpGraphSupportInfo_AddSingleNode(OrtEpGraphSupportInfo* support, const OrtNode* node) {
  support->take(*node, Claim::kernel);
}

void EpGraphSupportInfo_LookUpKernel(OrtEpGraphSupportInfo* support, const OrtNode* node,
                                     const OrtKernelDef** out) {
  std::string reason;
  const OrtKernelRegistry::Entry* entry =
      support->kernels ? support->kernels->find(node->node, reason) : nullptr;
  *out = entry ? &entry->definition : nullptr;
}

}  // namespace lissom::ort
