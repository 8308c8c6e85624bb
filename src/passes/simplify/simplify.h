#pragma once

#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Infers what is known about each edge, and changes no node.
void infer_values(Graph& graph, const Options& options);

/// Also folds constants, merges equal nodes and drops those that do nothing. Emits only standard ONNX.
void simplify(Graph& graph, const Options& options);

/// Goes on where a load need not: leaves as few nodes as it can, for a file that any runtime may load.
/// Weights that are stored narrow, or once for two uses, stay so unless it `expands_weights`.
void simplify_for_file(Model& model, const Options& options, bool expands_weights);

/// For a saved optimised model, which ONNX Runtime's Python tools go on with. It does what that runtime's
/// basic level does, and no more: its quantisers expect batch normalisations inside the weights, and its
/// optimiser for transformers finds attention by the exporter's arithmetic on shapes, idle nodes included.
void simplify_for_tools(Model& model, const Options& options);

}  // namespace lissom
