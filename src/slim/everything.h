// The selection of the full build. A slim build has the same names in selected/features.h.
#pragma once

#include <string_view>

namespace lissom::selected {

inline constexpr const char* command = nullptr;
inline constexpr const char* left_out_operators = "";

consteval bool has(std::string_view /*feature*/) { return true; }

}  // namespace lissom::selected
