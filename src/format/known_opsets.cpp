#include "format/known_opsets.h"

#include <algorithm>
#include <string>

#include "base/check.h"
#include "format/named_graph.h"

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

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

const OpsetImport* find_import(std::span<const OpsetImport> imports, std::string_view domain) {
  for (const OpsetImport& import : imports) {
    if (import.domain == domain) return &import;
  }
  return nullptr;
}

void import_opset(std::vector<OpsetImport>& imports, std::string_view domain, int64_t version) {
  if (version < 0 || version > INT32_MAX) fail(ErrorCode::invalid_graph, "{} is no opset version", version);
  const auto found = std::ranges::find(imports, domain, &OpsetImport::domain);
  if (found == imports.end() && imports.size() == max_list_length) {
    fail(ErrorCode::invalid_graph, "more than {} opsets are imported", max_list_length);
  }
  (found == imports.end() ? imports.emplace_back() : *found) = {std::string(domain),
                                                                static_cast<int>(version)};
}

std::optional<int> newest_known_opset(std::string_view domain) {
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
