// Numbers as the strings of Cast. Neither direction depends on the C locale.
#pragma once

#include <string>
#include <string_view>

#include "base/types/convert.h"

namespace lissom {

/// A float or a double has eight significant digits, as in ONNX Runtime.
std::string number_text(const void* element, ElementType type);

/// Reads the number with which the text starts, after any spaces, and throws if there is none. For an integer
/// type that is its whole part, so "1e3" is 1, as in ONNX Runtime.
void parse_number(void* element, ElementType type, std::string_view text, ConvertOptions options);

}  // namespace lissom
