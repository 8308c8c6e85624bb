// ONNX Runtime's required_operators.config. docs/deployment.md describes the format.
#pragma once

#include <string>
#include <string_view>

#include "slim/requirements.h"

namespace lissom::slim {

/// Takes the bytes of a file however an editor saved them. An error names `source` and the line.
Requirements read_config(std::string_view bytes, std::string_view source);

/// ONNX Runtime reads the result too: what only Lissom knows is in comments.
std::string write_config(const Requirements& requirements);

}  // namespace lissom::slim
