#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/model.h"

namespace lissom {

/// ONNX's default domain is empty, however it is spelt.
std::string_view canonical_domain(std::string_view domain);

/// Null if the domain is not imported.
const OpsetImport* find_import(std::span<const OpsetImport> imports, std::string_view domain);

/// A later import of a domain replaces an earlier one.
void import_opset(std::vector<OpsetImport>& imports, std::string_view domain, int64_t version);

/// Nothing for a domain whose operators Lissom does not define.
std::optional<int> newest_known_opset(std::string_view domain);

/// Throws if a known domain is imported at an unknown version, in which any operator may mean something new.
void check_opsets_are_known(std::span<const OpsetImport> imports);

}  // namespace lissom
