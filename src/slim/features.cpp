#include "slim/features.h"

#include <algorithm>

#include "passes/canonicalize/rewrites.h"
#include "passes/lower/rewrites.h"

namespace lissom::slim {

std::span<const Feature> all_features() {
  using enum Need;
  static constexpr Feature features[] = {
#define LISSOM_FEATURE(...) {__VA_ARGS__},
#define LISSOM_LINK(feature, function)
#define LISSOM_REWRITES(feature, function) {.name = (feature), .need = at_load, .rewrites = (function)},
#include "slim/features.def"
  };
  return features;
}

const Feature* find_feature(std::string_view name) {
  const auto found = std::ranges::find(all_features(), name, &Feature::name);
  return found == all_features().end() ? nullptr : &*found;
}

}  // namespace lissom::slim
