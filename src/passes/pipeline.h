#pragma once

#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Takes a model from as read to ready for binding: resolved, simplified, lowered and prepared.
void compile(Model& model, const Options& options);

}  // namespace lissom
