// Between the types that a model declares and those that are inferred.
#pragma once

#include "graph/graph.h"
#include "lissom/options.h"

namespace lissom {

/// Applies the options' dimensions to the declared inputs. Inference starts from their types, ranks and fixed
/// sizes, which each run checks.
void declare_inputs(Graph& graph, const Options& options);

/// Fills in the types and sizes that the model left out of its outputs, where they have been proven.
void complete_outputs(Graph& graph);

/// Throws if the model declares a type or a shape for a node's output that contradicts what is proven.
void check_declarations(Graph& graph, const Options& options);

}  // namespace lissom
