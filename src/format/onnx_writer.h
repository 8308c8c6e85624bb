// Models to ONNX files. Like the reader, the writer knows the format, but no operator.
#pragma once

#include <string>

#include "graph/model.h"

namespace lissom {

/// Writes atomically. If the tensors are too large for one message, they go to `path` + ".data".
void write_onnx_file(const Model& model, const std::string& path);

std::string write_onnx_bytes(const Model& model);

}  // namespace lissom
