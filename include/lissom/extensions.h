// Two kinds of add-on that were made for ONNX Runtime: LoRA adapters and libraries of custom operators.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "lissom/options.h"

namespace lissom {

/// The tensors of an .onnx_adapter file. To apply the adapter, feed them to a run with its other inputs.
NamedTensors read_adapter(const std::string& path);
NamedTensors read_adapter(std::span<const std::byte> bytes);

/// Loads a shared library that exports RegisterCustomOps, for Options::custom_operators. It stays loaded.
/// This function is in the library lissom::ort.
std::shared_ptr<const OperatorSource> load_custom_operators(const std::string& library_path);

}  // namespace lissom
