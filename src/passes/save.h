#pragma once

#include "format/onnx/writer.h"
#include "graph/model.h"

namespace lissom {

/// Writes a resolved model as ONNX. Throws if its opsets would change the meaning of a node.
void save_model(const Model& model, const OnnxOutput& output);

}  // namespace lissom
