#pragma once

#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Lets operators pack their weights, on the session's threads. Then drops the constants that nothing reads
/// any more, and aligns those that kernels will read in place.
void prepare_constants(Model& model, const Options& options);

}  // namespace lissom
