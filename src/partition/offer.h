#pragma once

#include "partition/partition.h"

namespace lissom {

/// Replaces the nodes that one provider takes, in the graph and in the bodies that it leaves, with
/// partitions, which it also appends to `report`. Each node that is left notes why.
void offer(const Model& model, Graph& graph, Provider& provider, const PartitionRules& rules,
           const Options& options, Placement& report);

/// Moves the nodes' notes to the report's list of the CPU's nodes, which names those that the model spells.
void list_cpu_nodes(Graph& graph, Placement& report);

}  // namespace lissom
