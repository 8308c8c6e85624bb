#pragma once

#include <span>

#include "graph/model.h"

namespace lissom {

/// Throws if a known domain is imported at an unknown version, in which any operator may mean something new.
void check_opsets_are_known(std::span<const OpsetImport> imports);

}  // namespace lissom
