#include "format/known_opsets.h"

#include "base/check.h"

namespace lissom {
namespace {

struct KnownOpset {
  const char* domain;
  int newest;
};

constexpr KnownOpset known_opsets[] = {
    {"", 29},
    {"ai.onnx.ml", 5},
    {"ai.onnx.preview", 1},
    {"ai.onnx.preview.training", 1},
    {"ai.onnx.training", 1},
    {"com.microsoft", 1},
};

}  // namespace

std::optional<int> newest_opset(std::string_view domain) {
  for (const KnownOpset& known : known_opsets) {
    if (domain == known.domain) return known.newest;
  }
  return std::nullopt;
}

void check_opsets_are_known(std::span<const OpsetImport> imports) {
  for (const OpsetImport& import : imports) {
    for (const KnownOpset& known : known_opsets) {
      if (import.domain != known.domain || import.version <= known.newest) continue;
      fail(ErrorCode::fail,
           "it imports opset {} of {}, and this version of Lissom knows none newer than {}: update Lissom, "
           "or export the model for an older opset",
           import.version, import.domain.empty() ? "ai.onnx" : known.domain, known.newest);
    }
  }
}

}  // namespace lissom
