#pragma once

#include "graph/graph.h"

namespace lissom {

/// Makes float16 and bfloat16 arithmetic run in f32 from node to node, with casts only where such a region
/// begins and ends. Weights and caches that kernels read narrow stay so (Operator::narrow_inputs). As in ONNX
/// Runtime, a model's own cast to or from float16 does not round where it adjoins such arithmetic.
///
/// Returns whether the graph has any value of those types. If so, types and shapes must be inferred again,
/// and constants folded.
bool promote_to_f32(Graph& graph);

/// The same only for the nodes that ONNX Runtime computes in f32, and with the types that ONNX demands.
void promote_for_file(Graph& graph);

}  // namespace lissom
