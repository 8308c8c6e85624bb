// Whether a compiled model can run on a device. Its provider judges that by a text of its own making.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lissom/ort_c_api.h"

namespace lissom::ort {

/// The key of a provider's text in a model's metadata.
std::string compatibility_key(std::string_view provider);

/// Reads only the metadata of an ONNX file's bytes.
std::optional<std::string> compatibility_info(std::span<const std::byte> model, std::string_view provider);

/// The plug-in host defines this. Throws unless there are devices, and all are one provider's.
OrtCompiledModelCompatibility compatibility_with(std::span<const OrtEpDevice* const> devices,
                                                 const std::string& info);

}  // namespace lissom::ort
