// Pools over so few channels that they would leave most of a vector empty.
#pragma once

#include "kernels/conv/depthwise_line.h"
#include "ops/conv/geometry.h"

namespace lissom {

/// Pools each channel apart, or returns false if that does not pay. Each window must meet the input.
bool bind_plane_pool(Binding& op, DepthwiseKind kind, const Window& window, bool counts_padding);

}  // namespace lissom
