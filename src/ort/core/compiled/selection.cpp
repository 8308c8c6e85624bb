#include "ort/core/compiled/selection.h"

#include <algorithm>
#include <vector>

#include "base/check.h"
#include "ort/core/compiled/compatibility.h"
#include "ort/core/config.h"

namespace lissom::ort {
namespace {

/// 0 if the provider cannot run it.
int merit(const PackageVariant& variant, const PreferredProvider& preferred) {
  if (variant.provider != preferred.request.name) return 0;
  if (!variant.device.empty() && !has_word(preferred.device_kinds, variant.device)) return 0;
  if (variant.compatibility.empty()) return 1;
  switch (compatibility_with(preferred.request.devices, variant.compatibility)) {
    case OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL: return 3;
    case OrtCompiledModelCompatibility_EP_SUPPORTED_PREFER_RECOMPILATION: return 2;
    case OrtCompiledModelCompatibility_EP_NOT_APPLICABLE: return 1;
    default: return 0;
  }
}

}  // namespace

Selection::Selection(const PackageComponent& component, const PreferredProvider& preferred)
    : provider(preferred.request) {
  int best = 0;
  std::string all;
  for (const PackageVariant& candidate : component.variants) {
    append_item(all, format_text("{} for {}", candidate.name, candidate.provider.value_or("no provider")));
    if (const int found = merit(candidate, preferred); found > best) {
      best = found;
      variant = candidate;
    }
  }
  if (best == 0) {
    fail(ErrorCode::fail, "no variant of '{}' suits {} on its {}: it has {}", component.name, provider.name,
         preferred.device_kinds, all.empty() ? "none" : all);
  }
}

const std::string& Selection::model_path() const {
  if (variant.model_path.empty()) fail(ErrorCode::fail, "the variant '{}' has no model_file", variant.name);
  return variant.model_path;
}

OrtSessionOptions Selection::session_options(const OrtSessionOptions* given) const {
  OrtSessionOptions options = given ? *given : OrtSessionOptions();
  for (const auto& [key, value] : variant.entries) {
    if (given && (!is_path_entry(key) || options.config.find(key.c_str()))) continue;
    if (!set_option_by_key(options, key, value)) add_entry(options.config, key.c_str(), value.c_str());
  }
  if (!options.providers.empty()) return options;
  NamedTexts& own = options.providers.emplace_back(provider).options;
  if (given) return options;
  for (const auto& option : variant.provider_options) {
    std::erase_if(own, [&](const auto& other) { return other.first == option.first; });
    own.push_back(option);
  }
  return options;
}

}  // namespace lissom::ort
