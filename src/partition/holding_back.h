// Nodes that a provider would take, and that are better left to the CPU.
#pragma once

#include <span>

#include "partition/provider.h"

namespace lissom {

/// Whether the node needs only the shape of its input, wherever that lies.
bool reads_only_shape(const Node& node);

/// The CPU evaluates arithmetic on shapes once for each plan, where a device would be waited for on each run.
/// A compiled group keeps its own, since taking them out would cut it to pieces.
void hold_back_shape_arithmetic(const Graph& graph, std::span<Claim> claims);

/// Declines each island of claimed nodes, among the CPU's, that the CPU would finish before its transfers do.
void hold_back_small_islands(const Graph& graph, std::span<Claim> claims);

}  // namespace lissom
