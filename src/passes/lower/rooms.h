#pragma once

#include "graph/graph.h"

namespace lissom {

/// Tells each convolution whose result a Concat joins along the channels where in the joined image to write
/// it, so that the Concat need not copy it. See Binding::output_in_room.
void assign_rooms(Graph& graph);

}  // namespace lissom
