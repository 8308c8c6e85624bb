#pragma once

#include "graph/model.h"

namespace lissom {

/// Swaps the last two axes of the model's inputs and outputs that are GroupQueryAttention's value caches.
/// Caches that the caller does not see, or that are transposed already, stay as they are. Throws if a cache
/// cannot be transposed. The nodes need not be resolved.
void transpose_value_caches(Model& model);

}  // namespace lissom
