#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "graph/model.h"

namespace lissom {

/// Nothing for a domain whose operators Lissom does not define.
std::optional<int> newest_opset(std::string_view domain);

/// Throws if a known domain is imported at an unknown version, in which any operator may mean something new.
void check_opsets_are_known(std::span<const OpsetImport> imports);

}  // namespace lissom
