#pragma once

#include "format/onnx/writer.h"
#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Writes a resolved model as ONNX. Throws if its opsets would change the meaning of a node.
void save_model(const Model& model, const OnnxOutput& output);

/// Writes a copy to Options::optimized_model_path, in the format that the options ask for. Unless they forbid
/// rewrites, the copy goes through simplify_for_tools().
void save_optimized_model(const Model& model, const Options& options);

}  // namespace lissom
