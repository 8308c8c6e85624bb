#pragma once

#include "graph/graph.h"
#include "lissom/options.h"

namespace lissom {

/// Turns each function that a simplified graph spells out, such as Gelu or LayerNormalization, into one fused
/// node: ONNX's own operator where it has one. Does nothing without Options::rewrite.
///
/// Such a node may be valid only for the shapes that its rule accepts. A reader that cannot fall back at bind
/// must prove that, or else call inline_fallbacks().
void recognize_functions(Graph& graph, const Options& options);

}  // namespace lissom
