// Choosing the variant of a package's component that suits a provider, and the options for its session.
#pragma once

#include <string>

#include "ort/core/compiled/package.h"
#include "ort/core/session_options.h"

namespace lissom::ort {

/// The provider that a session with these options would ask first, with its devices.
struct PreferredProvider {
  /// "cpu", "gpu" or "npu" for each device, as words.
  std::string device_kinds;
  ProviderRequest request;
};

/// The plug-in host defines this.
PreferredProvider preferred_provider(const OrtSessionOptions& options);

struct Selection {
  /// Takes the variant that the provider judges best, and the first among equals. Throws if none fits.
  Selection(const PackageComponent& component, const PreferredProvider& preferred);

  /// Throws if the variant has no model.
  const std::string& model_path() const;

  /// The package's entries and provider options apply only if no options are given. Its paths always do,
  /// unless they are given too.
  OrtSessionOptions session_options(const OrtSessionOptions* given) const;

  PackageVariant variant;
  ProviderRequest provider;
};

}  // namespace lissom::ort
