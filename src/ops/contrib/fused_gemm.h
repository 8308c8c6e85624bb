#pragma once

#include "graph/node.h"

namespace lissom {

/// The attributes of a convolution that names its activation, as lissom::FusedConv takes them.
Attributes fused_conv_attributes(const Node& node);

}  // namespace lissom
