// Operators that the CPU lacks, and that a provider may have: EPContext, some of com.microsoft's, and a
// vendor's own.
#pragma once

#include "graph/graph.h"
#include "partition/schedule.h"

namespace lissom {

/// Gives such a node a definition, with which it passes through the stages before partitioning. Its outputs
/// are as the model declares them. Returns false if no provider could be offered it.
bool resolve_for_providers(Node& node, const Graph& graph);

/// Whether only a provider can run the node.
bool needs_provider(const Node& node);

/// Whether nothing is known of the node's operator but its name. Its version is then the node's opset.
bool lacks_schema(const Node& node);

/// Describes the outputs of a node that needs a provider, even if the ranks of its inputs are unknown.
void apply_declared_types(const Node& node);

/// An EPContext node as a partition, with the inputs and outputs that it has in its file. What was compiled
/// knows them by name, whatever rewrites have since renamed, merged or folded.
Cutout cut_out_context(const Node& node);

}  // namespace lissom
