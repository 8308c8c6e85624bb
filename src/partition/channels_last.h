// Channels-last images, for the providers that want them. The CPU needs no such pass: it has strides.
#pragma once

#include <span>
#include <unordered_map>

#include "partition/provider.h"

namespace lissom {

/// Whether the provider wants the node's image with its channels last, and it can have that.
bool needs_channels_last(const Node& node, const Provider& provider);

struct ChannelsLastGraph {
  Graph graph;
  /// For each node but the added ones, its position in the source.
  std::unordered_map<const Node*, size_t> origins;
};

/// A copy in which the `chosen` nodes are in channels_last_domain. The layout flows on through the claimed
/// nodes that it means nothing to, so Transposes remain only where it must change.
ChannelsLastGraph with_channels_last(const Model& model, const Graph& source, std::span<const Claim> claims,
                                     const std::vector<bool>& chosen);

}  // namespace lissom
