#pragma once

#include <optional>

#include "graph/attribute.h"

namespace lissom {

/// A copy of the elements: of rank 0 for one value, and else of rank 1. Nothing for a graph or a type.
std::optional<Tensor> as_tensor(const Attribute::Content& content);

}  // namespace lissom
