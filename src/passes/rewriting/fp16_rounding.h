// Where float16 values round. ONNX Runtime computes most operators on them in f32, and drops the casts
// between and beside those. Models rely on that, since such values may then pass the range of float16.
#pragma once

#include "graph/node.h"

namespace lissom {

bool is_cast(const Node& node);

/// Whether the node only moves the elements of this input, as one that takes strings there does.
bool only_moves(const Node& node, size_t input);

/// Whether the node has float16 inputs, and ONNX Runtime computes it in f32.
bool computes_float16_in_f32(const Node& node);

/// Whether the node's float16 result may reach its readers without being rounded.
bool may_skip_rounding(const Node& node);

}  // namespace lissom
