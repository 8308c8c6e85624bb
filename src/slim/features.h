// The entries of features.def as data.
#pragma once

#include <span>
#include <string_view>

#include "base/types/element_traits.h"
#include "passes/rewriting/rewriter.h"

namespace lissom::slim {

enum class Need {
  /// Loading a model shows whether it is needed, whatever the shapes of later inputs.
  at_load,
  /// Needed if one of its operators may meet one of its types.
  by_types,
  /// Only the program knows.
  on_request,
};

struct Feature {
  const char* name;
  Need need;
  /// It is of no use without one of these. Empty stands for all.
  const char* operators = "";
  TypeSet types = {};
  /// The operators that it may add to a graph, as in Rewrite::emits.
  const char* emits = "";
  /// For a family of rewrites.
  std::span<const Rewrite> (*rewrites)() = nullptr;
};

std::span<const Feature> all_features();

/// Null if there is none.
const Feature* find_feature(std::string_view name);

}  // namespace lissom::slim
