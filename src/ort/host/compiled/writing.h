// From a partitioned model to one in which an EPContext node stands for each compiled partition.
#pragma once

#include <memory>

#include "ort/core/compiled/context_options.h"
#include "partition/partition.h"

namespace lissom::ort {

/// Makes the rules save the model that is about to be partitioned, if the options ask for that. A session
/// writes a file only if something is compiled.
void plan_saving(Model& model, const ContextOptions& options, PartitionRules& rules);

/// The saved form of a group, from the node that a plug-in has made for it with the model editor.
std::unique_ptr<Graph> context_form(const Graph& group, const OrtNode& made);

}  // namespace lissom::ort
