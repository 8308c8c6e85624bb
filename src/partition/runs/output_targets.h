// Which of the tensors that a caller gives for the model's outputs a partition may write directly.
#pragma once

#include <span>
#include <vector>

#include "partition/provider.h"

namespace lissom {

/// The caller may give one tensor as both an input and an output. A partition gets it as a target only if all
/// other readers of that input must have run before. Whether its own have is for the partition to see.
class OutputTargets {
 public:
  OutputTargets() = default;
  /// Of the model's graph, before the transfers are inserted.
  explicit OutputTargets(const Graph& graph);

  /// The entries for ProviderPartition::run(), by the partition's index. `none` stands for no target.
  std::vector<Value> for_partition(size_t index, std::span<const Value> inputs,
                                   std::span<const Value> outputs) const;

 private:
  struct Writer {
    std::vector<std::pair<size_t, size_t>> results;  // each with the model's output that it is
    std::vector<size_t> live_inputs;                 // the model's that may be read after it has started
  };

  std::vector<Writer> writers_;  // by the partition's index
};

}  // namespace lissom
