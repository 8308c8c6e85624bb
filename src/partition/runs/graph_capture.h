// Graph capture: a provider records the work of a run once, and replays it for later ones.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "partition/locations.h"
#include "partition/run_log.h"

namespace lissom {

/// The graphs that one provider has captured for a session, by the run's entry gpu_graph_id.
///
/// A graph refers to memory by its address, and no copy is part of it. So each keeps the blocks that its
/// kernels use, and what is not where the graph has it is copied before and after each replay.
class GraphCapture {
 public:
  /// One execution of the model. With a pool, the run is being captured, and allocates from there.
  using Execute = FunctionRef<void(std::span<const Value> inputs, std::span<Value> outputs,
                                   const RunOptions& options, BlockPool* pool)>;

  /// Takes the model's graph before the transfers are inserted. Throws if it cannot be captured.
  GraphCapture(const Graph& graph, const Provider& provider);

  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options,
           Execute execute);
  void release(int id);

 private:
  struct Input {
    std::string name;
    Demand demand;
  };

  /// A tensor of the caller's has no owner here, since a graph may outlive it.
  struct Captured {
    std::vector<Value> inputs;
    std::vector<Value> targets;  // the caller's tensors that it writes, or `none`
    std::vector<Value> results;  // empty unless the capture has succeeded
    BlockPool pool;
  };

  bool feed(Captured& graph, int id, std::span<const Value> inputs, std::span<const Value> outputs) const;
  void fix_buffers(Captured& graph, std::span<const Value> inputs, std::span<const Value> outputs) const;
  void capture(Captured& graph, int id, const RunOptions& options, Execute execute) const;

  const Provider& provider_;
  const GraphRecorder& recorder_;
  std::vector<Input> inputs_;
  std::vector<std::string> output_names_;
  std::mutex mutex_;
  std::map<int, Captured> graphs_;
};

}  // namespace lissom
