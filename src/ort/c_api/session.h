// Sessions as C clients see them.
#pragma once

#include <span>

#include "ort/c_api/slots.h"
#include "ort/core/session.h"

struct OrtModelMetadata : lissom::Metadata {};

namespace lissom::ort {

/// An output that is null is replaced with a new value, and any other is written in place. After a failure
/// no output has been replaced.
void run_on_values(const Session& session, const OrtRunOptions* options,
                   std::span<const char* const> input_names, std::span<const OrtValue* const> inputs,
                   std::span<const char* const> output_names, std::span<OrtValue*> outputs);

}  // namespace lissom::ort
