// Cutting a graph into partitions that can run one after another.
#pragma once

#include <span>
#include <vector>

#include "partition/provider.h"

namespace lissom {

/// The CPU's nodes, or those of one partition, as positions in a topological order.
struct Partition {
  int group = Claim::declined;
  std::vector<size_t> nodes;
};

/// All nodes, in partitions that read only from earlier ones. A group stays whole unless a path leaves it and
/// comes back, so that one node in its place would make a cycle.
std::vector<Partition> schedule(const Graph& graph, std::span<const Claim> claims);

/// A partition as a graph of its own, and the edges of the whole that are its inputs and outputs.
struct Cutout {
  Graph graph;
  Edges inputs;
  Edges outputs;
};

Cutout cut_out(const Graph& graph, const Partition& partition);

}  // namespace lissom
