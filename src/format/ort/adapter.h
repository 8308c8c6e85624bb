// ONNX Runtime's .onnx_adapter files: a FlatBuffer that lists named tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "lissom/options.h"

namespace lissom {

namespace adapter_slots {
enum AdapterField : uint8_t { format_version, adapter_version, model_version, parameters };
enum ParameterField : uint8_t { parameter_name, parameter_dims, parameter_type, parameter_data };
}  // namespace adapter_slots

struct AdapterFile {
  int32_t adapter_version = 0;
  int32_t model_version = 0;
  NamedTensors tensors;
};

/// Keeps no reference to `bytes`.
AdapterFile decode_adapter(std::span<const std::byte> bytes);

/// Throws for a tensor of strings.
void save_adapter(const AdapterFile& adapter, const std::string& path);

}  // namespace lissom
