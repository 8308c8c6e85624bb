// A model's inputs and outputs, as its callers see them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Applies the options' dimensions to the declared inputs, and turns what check_input enforces into facts.
void declare_inputs(Graph& graph, const Options& options);

/// Fills in the types and sizes that the model left out of its outputs, where they have been proven.
void complete_outputs(Graph& graph);

/// Throws unless the value has the declared kind, type, rank and fixed sizes.
void check_input(const ValueInfo& declared, const Value& value);

/// The position of a name. Throws, listing those that exist, if there is none. `role` is "input" or "output".
size_t index_of(std::span<const ValueInfo> declared, std::string_view name, const char* role);

}  // namespace lissom
