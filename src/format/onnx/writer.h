// Models to ONNX files. Like the reader, the writer knows the format, but no operator.
#pragma once

#include <string>

#include "graph/model.h"

namespace lissom {

/// Writes atomically. If the tensors are too large for one message, they go to `path` + ".data".
/// `annotates` adds the type and shape of each intermediate tensor, as far as they are proven.
void write_onnx_file(const Model& model, const std::string& path, bool annotates = false);

std::string write_onnx_bytes(const Model& model);

}  // namespace lissom
