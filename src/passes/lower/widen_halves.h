#pragma once

#include "graph/graph.h"

namespace lissom {

/// Makes float16 and bfloat16 arithmetic run in f32 from node to node, with casts only where such a region
/// begins and ends. As in ONNX Runtime, a model's own cast to or from float16 does not round where it adjoins
/// such arithmetic. Returns whether there are any halves, in which case the facts must be inferred again and
/// constants folded.
bool widen_halves(Graph& graph);

}  // namespace lissom
