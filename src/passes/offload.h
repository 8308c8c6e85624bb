// The seam between the engine and execution providers. All that is behind it is in src/partition, and is
// linked only into programs that ask for a provider.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/function.h"
#include "graph/model.h"
#include "lissom/options.h"
#include "lissom/placement.h"
#include "ops/core/operator_source.h"

namespace lissom {

/// Something that a provider's own profiler saw.
struct ProviderEvent {
  const char* category = "";
  std::string name;
  double start = 0;  // seconds since the trace began
  double seconds = 0;
  std::vector<std::pair<std::string, std::string>> details;
};

/// The providers of one session, with the partitions that they took.
class Offload {
 public:
  using Execute = FunctionRef<void(std::span<const Value> inputs, std::span<Value> outputs)>;

  virtual ~Offload() = default;

  /// Executes the graph, or replays it. Inputs and outputs may be on devices. An output that is given on a
  /// device is replaced with the result, which is that tensor only if a provider could write it directly.
  virtual void run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options,
                   Execute execute) const = 0;
  virtual Placement placement() const = 0;
  virtual void release_captured_graph(int id) const = 0;

  /// `elapsed` is the seconds since the trace began.
  virtual void start_trace(double elapsed) const = 0;
  virtual std::vector<ProviderEvent> end_trace() const = 0;

  std::vector<Location> input_locations;
  std::vector<Location> output_locations;
};

/// What Options::providers points to. As a source of operators it is asked last, and for the time being:
/// partition() reports those nodes that no provider then takes.
class Providers : public OperatorSource {
 public:
  /// Starts the providers, and replaces the nodes that they take in a canonical model.
  virtual std::shared_ptr<const Offload> partition(Model& model, const Options& options) const = 0;
};

}  // namespace lissom
