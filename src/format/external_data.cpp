#include "format/external_data.h"

#include <algorithm>

#include "base/check.h"
#include "base/os/os.h"

namespace lissom {
namespace {

std::string prefix_of(std::string_view path) {
  return std::string(path.substr(0, path.find_last_of(os::path_separators) + 1));
}

/// Spelt with the separator that the system itself uses, since some of Windows' paths take no other.
std::string native_location(std::string_view location) {
  std::string name(location);
  std::ranges::replace(name, '/', os::path_separators.back());
  return name;
}

bool is_relative(std::string_view name) {
  return !name.empty() && name.front() != os::path_separators.back() && name.find('\0') == name.npos &&
         name.find_first_of(os::path_escapes) == name.npos;
}

}  // namespace

std::string file_name_of(std::string_view path) { return std::string(path.substr(prefix_of(path).size())); }

std::string data_path(std::string_view model_path, std::string_view location) {
  const std::string name = native_location(location);
  check(is_relative(name), "the external data file '{}' must be named relative to the model's folder",
        location);
  check(native_location(location.substr(location.starts_with("./") ? 2 : 0)) != file_name_of(model_path),
        "the external data file '{}' would replace the model", location);
  return prefix_of(model_path) + name;
}

ExternalData ExternalData::beside(const std::string& model_path) {
  ExternalData data;
  data.prefixes_.push_back(prefix_of(model_path));
  const std::string target = os::resolved_path(model_path);
  if (!target.empty()) data.prefixes_.push_back(prefix_of(target));
  return data;
}

ExternalData ExternalData::in_folder(const std::string& folder) {
  ExternalData data;
  data.prefixes_.push_back(folder.empty() ? folder : folder + os::path_separators.back());
  return data;
}

std::string ExternalData::locate(std::string_view location, const char* what) const {
  const std::string name = native_location(location);
  const char* const outside = "the {} '{}' is not inside the model's folder{}";
  check(is_relative(name), outside, what, location, "");
  const bool climbs = has_word(name, "..", os::path_separators.back());
  for (const std::string& prefix : prefixes_) {
    std::string path = os::resolved_path(prefix + name);
    if (path.empty()) continue;
    check(holds(path), outside, what, location, climbs ? "" : ": a link leads out of it");
    return path;
  }
  check(!climbs, outside, what, location, "");
  return {};
}

const std::shared_ptr<const MappedFile>& ExternalData::open(std::string_view location, bool may_change) {
  const std::string name = native_location(location);
  std::shared_ptr<const MappedFile>& file = files_[name];
  if (file) return file;
  const std::string path = locate(location, "external data location");
  if (!path.empty()) return file = MappedFile::open(path, may_change);
  fail(ErrorCode::no_such_file, "the external data file '{}' is missing{}", prefixes_.front() + name,
       prefixes_.front().empty() ? " from the working folder" : "");
}

bool ExternalData::holds(std::string_view resolved_path) const {
  const char separator = os::path_separators.back();
  return std::ranges::any_of(prefixes_, [&](const std::string& prefix) {
    std::string folder = os::resolved_path(prefix.empty() ? "." : prefix);
    if (folder.empty()) return false;
    if (folder.back() != separator) folder += separator;
    return (std::string(resolved_path) + separator).starts_with(folder);
  });
}

}  // namespace lissom
