// From drafts to the engine's models. A draft joins a NamedModel, and is then built as a file's nodes are.
#pragma once

#include "format/named_graph.h"
#include "lissom/ort_c_api.h"

namespace lissom::ort {

/// Adds the draft's opsets, nodes and initializers. Its inputs and its outputs, if it has any, replace the
/// model's. The draft may be released afterwards, or used again.
void merge_draft(NamedModel& model, const OrtModel& draft);

/// The model that the draft is by itself.
Model model_of(const OrtModel& draft);

}  // namespace lissom::ort
