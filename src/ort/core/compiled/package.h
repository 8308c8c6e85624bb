// A model package: a folder whose manifest lists components, each with variants for different providers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lissom/options.h"

namespace lissom {
struct Json;
}

namespace lissom::ort {

/// Its paths are resolved, and empty where it has none.
struct PackageVariant {
  std::string name;
  std::string folder;
  std::optional<std::string> provider;
  std::string device;  // "cpu", "gpu" or "npu"; empty for any
  std::string compatibility;
  std::string model_path;
  NamedTexts entries;
  NamedTexts provider_options;
};

struct PackageComponent {
  const PackageVariant& variant(std::string_view wanted) const;

  std::string name;
  std::vector<PackageVariant> variants;
};

/// Whether the value of this configuration entry is a path, which a package gives relative to a variant.
bool is_path_entry(std::string_view key);

class Package {
 public:
  /// Reads and checks all of its JSON files.
  explicit Package(const std::string& root);

  const PackageComponent& component(std::string_view wanted) const;

  /// The absolute path for one that is relative to `folder` (or to the root, if that is empty), or for
  /// "sha256:DIGEST/PATH" in a shared asset. Unless the layout is "installed", it may not leave the package.
  std::string resolve(std::string_view reference, const std::string& folder, bool must_exist) const;

  int64_t schema_version = 0;
  std::vector<PackageComponent> components;

 private:
  void read_manifest(const Json& manifest);
  PackageComponent read_component(const Json& listed) const;
  PackageVariant read_variant(const Json& body, const std::string& folder) const;
  void read_settings(const Json& settings, PackageVariant& variant) const;
  void check_fields(const Json& object, std::string_view known) const;
  std::string asset_folder(std::string_view uri) const;

  std::string root_;
  bool is_portable_ = true;
  bool allows_unknown_fields_ = false;
  NamedTexts asset_folders_;  // of those that are not in the usual place
};

}  // namespace lissom::ort
