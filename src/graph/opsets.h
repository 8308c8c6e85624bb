#pragma once

#include <optional>
#include <string_view>

namespace lissom {

/// The newest opset that Lissom knows of a domain, if it is one of those whose operators it has.
constexpr std::optional<int> newest_opset(std::string_view domain) {
  if (domain.empty()) return 29;
  if (domain == "ai.onnx.ml") return 5;
  if (domain == "com.microsoft") return 1;
  return std::nullopt;
}

}  // namespace lissom
