// The nodes through which providers enter a plan. Each is a dynamic step, and a tensor on a device passes
// between them as a value that the engine does not look into.
#pragma once

#include <memory>

#include "partition/provider.h"

namespace lissom {

struct PreparedPartition {
  const Provider& provider;
  std::unique_ptr<ProviderPartition> partition;
  size_t index;  // in Placement::parts
};

/// A node that runs a partition.
Node partition_node(const Provider& provider, std::unique_ptr<ProviderPartition> partition, size_t index,
                    Edges inputs, Edges outputs);

/// Both are null unless the node is a partition.
const PreparedPartition* prepared_partition(const Node& node);
const Provider* provider_of(const Node& node);
ProviderPartition* partition_of(const Node& node);

/// Adds a transfer wherever a value may lie elsewhere than its reader needs it. The model's inputs may be
/// on a device, and its outputs stay on one if the run asks for that.
void insert_transfers(Graph& graph);

}  // namespace lissom
