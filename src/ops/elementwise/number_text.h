// Numbers as the strings of Cast. Neither direction depends on the C locale.
#pragma once

#include <string>
#include <string_view>

#include "base/convert.h"

namespace lissom {

/// A float has eight significant digits, as in ONNX Runtime, and a double as many as keep its value.
std::string number_text(const void* element, ElementType type);

/// Throws unless the text is a number, with optional spaces around it.
void parse_number(void* element, ElementType type, std::string_view text, ConvertOptions options);

}  // namespace lissom
