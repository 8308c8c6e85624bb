// Reading the attributes of the tree ensembles.
#pragma once

#include "graph/node.h"
#include "ops/ml/forest_builder.h"

namespace lissom {

/// The list of this name, or the tensor that stands for it, as f64. Empty if there is neither.
Tensor read_reals(const Node& node, std::string_view name);

/// Completes `trees`, whose targets and tally are set, and builds them. Only its weights stay valid.
Forest read_forest(const Node& node, Trees& trees);

}  // namespace lissom
