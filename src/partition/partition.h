// Partitioning: offering a model's nodes to providers, in order. The CPU takes the rest.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "partition/provider.h"

namespace lissom {

struct PartitionRules {
  /// Whether a provider that fails before the first run is left out with a warning, or is an error.
  bool may_skip_providers = false;
  /// Refuses a model with any node on the CPU. Nothing is then held back for it.
  bool forbids_cpu = false;
  bool keeps_small_partitions = false;
  /// If set, partitions have their saved forms, and this gets the model once all nodes have their places.
  std::function<void(const Model&, const Placement&)> save;
};

/// Starts a provider. Throws the cause and the remedy if it cannot be had.
using ProviderCandidate = std::function<std::shared_ptr<Provider>()>;

/// All that goes wrong and is forgiven makes one warning.
std::shared_ptr<const Offload> partition_among(Model& model, const std::vector<ProviderCandidate>& candidates,
                                               const PartitionRules& rules, const Options& options);

}  // namespace lissom
