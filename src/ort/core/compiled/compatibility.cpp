#include "ort/core/compiled/compatibility.h"

#include "base/check.h"
#include "format/onnx/protobuf.h"
#include "format/onnx/tensor.h"

namespace lissom::ort {

std::string compatibility_key(std::string_view provider) {
  return format_text("ep_compatibility_info.{}", provider);
}

std::optional<std::string> compatibility_info(std::span<const std::byte> model, std::string_view provider) {
  check(!model.empty(), "the model has no bytes");
  check(!provider.empty(), "the provider's name is empty");
  constexpr uint32_t metadata_props = 14;
  const std::string wanted = compatibility_key(provider);
  try {
    for (ProtoMessage part(model); part.next();) {
      if (part.field() != metadata_props) continue;
      if (const auto [key, value] = decode_entry(part.bytes()); key == wanted) return std::string(value);
    }
  } catch (const Error& error) {
    fail(ErrorCode::invalid_graph, "the model is no valid ONNX file: {}", error.what());
  }
  return std::nullopt;
}

}  // namespace lissom::ort
