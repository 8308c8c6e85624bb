#pragma once

#include "graph/model.h"
#include "lissom/options.h"
#include "passes/offload.h"

namespace lissom {

/// Takes a model from as read to ready for binding: resolved, simplified, placed, lowered and prepared.
/// Returns null unless the options have providers.
std::shared_ptr<const Offload> compile(Model& model, const Options& options);

}  // namespace lissom
