// ONNX Runtime's .ort files, of formats 5 and 6, to NamedModels.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/memory/mapped_file.h"
#include "format/named_graph.h"

namespace lissom {

bool is_ort_format(std::span<const std::byte> bytes);

/// `file` is where the bytes lie, or null if they do not outlive the reading. `keeps_types` asks for
/// Graph::declared_types.
void decode_ort_model(NamedModel& model, std::span<const std::byte> bytes,
                      std::shared_ptr<const MappedFile> file, bool keeps_types);

}  // namespace lissom
