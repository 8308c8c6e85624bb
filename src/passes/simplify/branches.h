#pragma once

#include "graph/graph.h"

namespace lissom {

/// Puts the nodes of its branch in the place of each If whose condition is a constant, and takes from
/// all subgraphs the captures that they no longer read. Returns whether anything changed.
bool settle_branches(Graph& graph);

}  // namespace lissom
