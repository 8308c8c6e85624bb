// What partitioning needs of an accelerator. The plug-in host, in src/ort/host, implements it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/model.h"
#include "lissom/device.h"
#include "passes/offload.h"

namespace lissom {

class RunLog;

/// Nodes that take and give channels-last images have their operator's name, in this domain.
inline constexpr const char* channels_last_domain = "com.ms.internal.nhwc";

/// Why a control-flow node that a provider has claimed is not in a partition. It counts as the provider's.
inline constexpr const char* steered_for_provider =
    "control flow, which the CPU steers at the provider's request; its bodies are partitioned like the model";

/// ONNX Runtime's code for a provider that would have to compile, and may not. Leaving it out is no remedy.
inline constexpr auto requires_compilation = static_cast<ErrorCode>(13);

/// A provider's answer for one node.
struct Claim {
  static constexpr int declined = -1;
  static constexpr int kernel = 0;

  bool taken() const { return group != declined; }

  int group = declined;  // above 0: the nodes of one group are compiled together
  std::string reason;    // why it was declined
};

/// Where a partition wants an input to be.
enum class Residence : uint8_t { host, device, either };

/// Nodes that a provider has made ready to run.
class ProviderPartition {
 public:
  struct Result {
    bool is_on_host = false;
    std::optional<size_t> viewed_input;  // whose memory it may have
  };

  virtual ~ProviderPartition() = default;

  /// An input on the host is valid during the call only. A tensor in `outputs` is the caller's target for
  /// that result, and may have the memory of an input: the partition writes it if it can. Each entry is
  /// replaced with the result, which lasts to the end of the run.
  virtual void run(std::span<const Value> inputs, std::span<Value> outputs, RunLog& log) const = 0;

  std::vector<Residence> residences;  // of the inputs
  std::vector<Result> results;
  std::string transferred_value;  // one that passes between the host and the device inside it, if any does
  /// Only while a compiled model is written: its nodes as that model has them, with the same inputs and
  /// outputs. Null for a compiled partition if the provider has given no EPContext node.
  std::unique_ptr<Graph> saved_form;
};

struct PartitionSource {
  Graph graph;
  int group = Claim::kernel;
};

/// A provider's share of one run. It lives on the thread that runs, and surrounds all calls of its
/// partitions.
class ProviderRun {
 public:
  virtual ~ProviderRun() = default;

  /// Waits for the device. It is called unless the run has failed.
  virtual void finish() = 0;
};

/// A provider's side of graph capture. It decides by itself which runs it captures.
class GraphRecorder {
 public:
  virtual ~GraphRecorder() = default;

  /// Whether the CPU may run nodes whose results need no copy, such as shape arithmetic.
  virtual bool allows_cpu_nodes() const = 0;
  virtual bool is_captured(int id) const = 0;
  /// Returns once the work is complete.
  virtual void replay(int id) const = 0;
  /// Returns false if the provider cannot release graphs.
  virtual bool release(int id) const = 0;
};

/// One provider in one session. Its errors name it.
class Provider {
 public:
  virtual ~Provider() = default;

  virtual const std::string& name() const = 0;
  virtual const NamedTexts& options() const = 0;
  /// Null if it works in the host's memory.
  virtual const Device* device() const = 0;

  /// Whether it runs node by node. If not, it compiles groups of nodes.
  virtual bool has_kernels() const = 0;
  /// `op` is a name in the default domain, or "domain::Name".
  virtual bool has_kernel(std::string_view op) const = 0;
  /// Asked of convolutions, pools and the other operators to which the axes of an image mean something.
  virtual bool wants_channels_last(const Node& node) const = 0;

  /// An answer for each node of a graph: the model's, or a body, which is then offered as a model.
  virtual std::vector<Claim> claim(const Model& model, const Graph& graph) = 0;
  /// The groups are those of the last claim().
  virtual std::vector<std::unique_ptr<ProviderPartition>> build(const Model& model,
                                                                std::vector<PartitionSource> sources) = 0;
  virtual void finish_loading() = 0;

  /// Waits for the caller's stream, unless the provider's work will be queued on it.
  virtual void follow_caller(const RunOptions& options) const = 0;
  virtual std::unique_ptr<ProviderRun> start_run(const RunOptions& options) const = 0;
  /// Null unless the provider is set to capture graphs.
  virtual const GraphRecorder* recorder() const = 0;

  virtual void start_trace(double elapsed) = 0;
  virtual void end_trace(std::vector<ProviderEvent>& events) = 0;
};

}  // namespace lissom
