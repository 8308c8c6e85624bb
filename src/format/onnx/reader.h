// ONNX files, and .ort files by their signature, to Models. The reader knows the format, but no operator.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "format/named_graph.h"
#include "graph/model.h"
#include "lissom/options.h"

namespace lissom {

/// Large tensors stay in the mapping of the file, or of its external data.
Model read_onnx_file(const std::string& path, const Options& options = {});

/// Keeps no reference to `bytes`. External data lies in the options' folder for it.
Model read_onnx_bytes(std::span<const std::byte> bytes, const Options& options = {});

/// These two stop before the graph is built, so that it can be edited first. The second copies `bytes`.
NamedModel decode_onnx_file(const std::string& path, const Options& options);
NamedModel decode_onnx_bytes(std::span<const std::byte> bytes, const Options& options);

}  // namespace lissom
