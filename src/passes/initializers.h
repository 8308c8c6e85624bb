#pragma once

#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Puts the caller's tensors in the place of the main graph's initializers that have their names.
void replace_initializers(Model& model, const Options& options);

}  // namespace lissom
