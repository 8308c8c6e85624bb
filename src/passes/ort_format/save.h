#pragma once

#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Writes a resolved model to Options::optimized_model_path as a .ort file. ONNX Runtime takes the nodes of
/// such a file as they are, so they are given the form in which it has kernels for them.
void save_ort_model(Model model, const Options& options);

}  // namespace lissom
