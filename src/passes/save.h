#pragma once

#include <string>

#include "graph/model.h"

namespace lissom {

/// Writes a resolved model as an ONNX file. Throws if its opsets would change the meaning of a node.
void save_model(const Model& model, const std::string& path, bool annotates);

}  // namespace lissom
