// ONNX Runtime reads no initializer from a .ort file whose type is newer than the 8-bit floats, such as int4.
#pragma once

#include <set>
#include <string>

#include "graph/graph.h"

namespace lissom {

/// Stores each such constant in an older type, from which a Cast restores it exactly. Adds to `kept` the
/// types for which ONNX Runtime has no Cast at this opset.
void widen_narrow_constants(Graph& graph, int opset, std::set<std::string>& kept);

}  // namespace lissom
