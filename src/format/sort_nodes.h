#pragma once

#include "graph/graph.h"

namespace lissom {

/// Puts each node after the producers of its inputs, and keeps an order that is already so.
/// Throws `invalid_graph` if there is a cycle.
void sort_nodes(Graph& graph);

}  // namespace lissom
