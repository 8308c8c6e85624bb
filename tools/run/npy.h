// numpy's .npy files.
#pragma once

#include <string>
#include <string_view>

#include "lissom/tensor.h"

namespace lissom::tool {

/// Reads an array of numbers in row-major order.
Tensor read_npy(const std::string& path);
Tensor parse_npy(std::string_view content);

/// Whether the format has a name for the type.
bool npy_holds(ElementType type);

/// Replaces the file at once, or not at all.
void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace lissom::tool
