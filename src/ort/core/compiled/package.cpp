#include "ort/core/compiled/package.h"

#include <algorithm>
#include <charconv>
#include <memory>
#include <span>
#include <utility>

#include "base/check.h"
#include "base/memory/mapped_file.h"
#include "base/os/os.h"
#include "format/json.h"

namespace lissom::ort {
namespace {

constexpr char separator = os::path_separators.back();
constexpr std::string_view asset_scheme = "sha256:";
constexpr size_t uri_length = asset_scheme.size() + 64;
/// With these, a downloaded package could have files written anywhere.
constexpr std::string_view writing_entries =
    "session.collect_node_memory_stats_to_file session.debug_layout_transformation "
    "session.enable_profiling session.optimized_model_filepath";

Json read_object(const std::string& path) try {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  Json read = Json::parse({reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size()});
  check(read.kind == Json::Kind::object, "it is no JSON object");
  return read;
} catch (const Error& error) {
  if (error.code() == ErrorCode::no_such_file) throw;
  fail(error.code(), "cannot read '{}': {}", path, error.what());
}

const std::string& text_of(const Json& member) {
  check(member.kind == Json::Kind::text && (member.key + member.text).find('\0') == std::string::npos,
        "'{}' must be a string without null characters", member.key);
  return member.text;
}

std::string text_in(const Json& object, std::string_view key, std::string_view otherwise = {}) {
  const Json* member = object.find(key);
  return member ? text_of(*member) : std::string(otherwise);
}

std::span<const Json> members_in(const Json& object, std::string_view key, bool is_required = false) {
  const Json* member = object.find(key);
  if (!member && !is_required) return {};
  check(member && member->kind == Json::Kind::object, "'{}' must be an object", key);
  return member->items;
}

int64_t version_part(std::string_view digits) {
  int64_t number = -1;
  const char* end = digits.data() + digits.size();
  return std::from_chars(digits.data(), end, number).ptr == end ? number : -1;
}

bool is_asset_uri(std::string_view text) {
  return text.size() == uri_length && text.starts_with(asset_scheme) &&
         text.find_first_not_of("0123456789abcdef", asset_scheme.size()) == text.npos;
}

/// Links are followed as far as the path exists.
std::string joined(std::string folder, std::string_view relative) {
  while (!relative.empty()) {
    const std::string_view part = take_until(relative, separator);
    if (part.empty() || part == ".") continue;
    if (!folder.ends_with(separator)) folder += separator;
    folder += part;
    if (std::string target = os::resolved_path(folder); !target.empty()) folder = std::move(target);
  }
  return folder;
}

/// `bound` is the folder that the result must lie in, or empty for none.
std::string resolve_within(const std::string& bound, const std::string& folder, std::string_view reference) {
  std::string path(reference);
  std::ranges::replace(path, '/', separator);
  const bool is_absolute = path.starts_with(separator) || path.find_first_of(os::path_escapes) != path.npos;
  if (bound.empty() && is_absolute) {
    const std::string target = os::resolved_path(path);
    return target.empty() ? path : target;
  }
  const bool climbs = is_absolute || has_word(path, "..", separator);
  path = joined(folder, path);
  check(bound.empty() || (!climbs && (path + separator).starts_with(bound + separator)),
        "the path '{}' leads out of '{}'", reference, bound);
  return path;
}

template <class Item>
const Item& named(const std::vector<Item>& items, std::string_view wanted, const char* kind) {
  std::string all;
  for (const Item& item : items) {
    if (item.name == wanted) return item;
    append_item(all, item.name);
  }
  fail(ErrorCode::invalid_argument, "the package has no {} '{}'{}{}", kind, wanted,
       all.empty() ? "" : ", only ", all);
}

}  // namespace

bool is_path_entry(std::string_view key) {
  return key == "session.model_external_initializers_file_folder_path" || key == "ep.context_file_path";
}

const PackageVariant& PackageComponent::variant(std::string_view wanted) const {
  return named(variants, wanted, "variant");
}

Package::Package(const std::string& root) : root_(os::resolved_path(root)) {
  try {
    if (root_.empty()) fail(ErrorCode::no_such_file, "there is no such folder");
    read_manifest(read_object(resolve("manifest.json", "", true)));
  } catch (const Error& error) {
    fail(error.code(), "cannot open the model package '{}': {}", root, error.what());
  }
}

const PackageComponent& Package::component(std::string_view wanted) const {
  return named(components, wanted, "component");
}

std::string Package::resolve(std::string_view reference, const std::string& folder, bool must_exist) const {
  check(!reference.empty(), "a path is empty");
  std::string path;
  if (reference.starts_with(asset_scheme)) {
    const std::string asset = asset_folder(take_until(reference, '/'));
    path = resolve_within(asset, asset, reference);
  } else {
    const std::string start = folder.empty() ? root_ : os::resolved_path(folder);
    path = resolve_within(is_portable_ ? root_ : "", start.empty() ? folder : start, reference);
  }
  if (must_exist && !os::exists(path)) fail(ErrorCode::no_such_file, "'{}' does not exist", path);
  return path;
}

std::string Package::asset_folder(std::string_view uri) const {
  check(is_asset_uri(uri), "'{}' is not sha256: and 64 hexadecimal digits", uri);
  for (const auto& [listed, folder] : asset_folders_) {
    if (listed == uri) return folder;
  }
  return resolve(format_text("shared_assets/sha256-{}", uri.substr(asset_scheme.size())), "", true);
}

void Package::check_fields(const Json& object, std::string_view known) const {
  check(object.kind == Json::Kind::object, "'{}' must be an object", object.key);
  for (const Json& member : object.items) {
    check(allows_unknown_fields_ || member.key == "additional_metadata" || has_word(known, member.key),
          "the field '{}' is unknown", member.key);
  }
}

void Package::read_manifest(const Json& manifest) {
  const Json* version = manifest.find("schema_version");
  check(version != nullptr, "it has no schema_version");
  std::string_view rest = version->text;
  schema_version = version_part(take_until(rest, '.'));
  const int64_t minor = rest.empty() ? 0 : version_part(rest);
  check(schema_version == 1 && minor >= 0, "its schema_version is '{}', and Lissom reads 1.x", version->text);
  allows_unknown_fields_ = minor > 0;  // later minor versions only add fields
  check_fields(manifest,
               "schema_version package_name package_version description layout components shared_assets");
  const std::string layout = text_in(manifest, "layout", "portable");
  is_portable_ = layout == "portable";
  check(is_portable_ || layout == "installed", "a layout is portable or installed, not '{}'", layout);
  for (const Json& asset : members_in(manifest, "shared_assets")) {
    check(is_asset_uri(asset.key), "'{}' is not sha256: and 64 hexadecimal digits", asset.key);
    asset_folders_.emplace_back(asset.key, resolve(text_of(asset), "", false));
  }
  for (const Json& listed : members_in(manifest, "components", true))
    components.push_back(read_component(listed));
}

PackageComponent Package::read_component(const Json& listed) const {
  std::string folder = root_;
  Json external;
  if (listed.kind == Json::Kind::text) {
    std::string path = resolve(text_of(listed), "", true);
    if (os::exists(joined(path, "component.json"))) path = resolve("component.json", path, true);
    folder = path.substr(0, path.rfind(separator));
    external = read_object(path);
  }
  const Json& body = listed.kind == Json::Kind::text ? external : listed;
  check_fields(body, "component_name variants");
  PackageComponent component = {listed.key};
  for (const Json& variant : members_in(body, "variants", true)) {
    try {
      component.variants.push_back(read_variant(variant, folder));
    } catch (const Error& error) {
      fail(error.code(), "in the variant '{}' of '{}', {}", variant.key, listed.key, error.what());
    }
  }
  return component;
}

PackageVariant Package::read_variant(const Json& body, const std::string& folder) const {
  check_fields(body, "variant_directory ep device compatibility_string executor_info");
  const Json* own_folder = body.find("variant_directory");
  PackageVariant variant = {
      .name = body.key,
      .folder = resolve(own_folder ? text_of(*own_folder) : body.key, folder, own_folder != nullptr),
      .device = lower_case(text_in(body, "device")),
      .compatibility = text_in(body, "compatibility_string")};
  if (!os::exists(variant.folder)) variant.folder.clear();
  if (const Json* provider = body.find("ep")) variant.provider = text_of(*provider);
  for (const Json& settings : members_in(body, "executor_info")) {
    if (settings.key != "ort") continue;  // the others are for other programs
    if (settings.kind == Json::Kind::object) {
      read_settings(settings, variant);
    } else {
      check(!variant.folder.empty(), "there is no folder for '{}'", text_of(settings));
      read_settings(read_object(resolve(text_of(settings), variant.folder, true)), variant);
    }
  }
  return variant;
}

void Package::read_settings(const Json& settings, PackageVariant& variant) const {
  if (const Json* model = settings.find("model_file"))
    variant.model_path = resolve(text_of(*model), variant.folder, false);
  for (const Json& entry : members_in(settings, "session_options")) {
    check(!has_word(writing_entries, entry.key), "a package may not set '{}', which writes files", entry.key);
    const std::string& value = text_of(entry);
    const bool is_path = is_path_entry(entry.key) && !value.empty();
    variant.entries.emplace_back(entry.key, is_path ? resolve(value, variant.folder, false) : value);
  }
  for (const Json& option : members_in(settings, "provider_options"))
    variant.provider_options.emplace_back(option.key, text_of(option));
}

}  // namespace lissom::ort
