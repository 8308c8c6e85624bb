// From what models need to what a build holds.
#pragma once

#include "slim/requirements.h"

namespace lissom::slim {

struct Selection {
  Names operators;  // qualified names
  Names features;
};

/// The required operators, those that loading may put in their place, and all that any of them may call
/// at bind; and the features that these need. Throws, listing them, if Lissom lacks required operators.
///
/// For models that were surveyed, loading adds what it was seen to add. Otherwise it may add all that any
/// rewrite emits whose formula the operators can match.
Selection select(const Requirements& requirements);

}  // namespace lissom::slim
