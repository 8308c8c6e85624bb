#pragma once

#include "graph/graph.h"

namespace lissom {

/// Where a Gather or a Slice with constant indices keeps a few rows, as of a classifier's first token, makes
/// the row-wise nodes before it compute only those. The selection moves up to where all rows are needed.
void skip_unread_rows(Graph& graph);

}  // namespace lissom
