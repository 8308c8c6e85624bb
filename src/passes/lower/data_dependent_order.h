#pragma once

#include "graph/graph.h"

namespace lissom {

/// Brings together the nodes whose results' shapes depend on the data, as far as they do not depend on each
/// other. A plan then splits once for each group, and not once for each node, as in a detector that filters
/// each class by itself. Every split costs time and memory for each value that lives across it.
void group_data_dependent_nodes(Graph& graph);

}  // namespace lissom
