#pragma once

#include <span>

#include "ops/core/operator.h"

namespace lissom {

/// Every operator in this build, sorted by name.
std::span<const Operator* const> all_operators();

}  // namespace lissom
