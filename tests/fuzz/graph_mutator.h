// Changes to a model that leave it readable, so that they reach shape rules, rewrites and kernels.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lissom::fuzz {

// Each takes and gives ONNX files, and throws an Error if it cannot make its change.

/// Changes a few sizes, types, elements, attributes, operators or connections.
std::string mutated(std::string_view model, uint32_t seed);

/// Feeds the second model with a value of the first.
std::string chained(std::string_view first, std::string_view second, uint32_t seed);

}  // namespace lissom::fuzz
