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

/// Whether the node casts a float16 or bfloat16 weight to f32.
bool widens_weight(const Node& node);

/// Whether promote_to_f32 must see the node before it is folded: it widens a weight that its readers may take
/// narrow, or its float16 result may reach them without being rounded.
bool awaits_promotion(const Node& node);

}  // namespace lissom
