#pragma once

#include "graph/graph.h"

namespace lissom {

/// Turns the carried values that a Loop's body hands on unchanged into captures, which are not copied on each
/// trip, and whose shapes and constants the body knows. Returns whether there were any.
bool capture_loop_invariants(Graph& graph);

}  // namespace lissom
