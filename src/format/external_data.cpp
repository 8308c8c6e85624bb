#include "format/external_data.h"

#include <algorithm>

#include "base/check.h"
#include "base/os.h"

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

bool stays_inside(std::string_view name) {
  const char separator = os::path_separators.back();
  if (name.empty() || name.front() == separator || name.find('\0') != name.npos) return false;
  return name.find_first_of(os::path_escapes) == name.npos && !has_word(name, "..", separator);
}

}  // namespace

ExternalData ExternalData::beside(const std::string& model_path) {
  ExternalData data;
  data.prefixes_.push_back(prefix_of(model_path));
  const std::string target = os::resolved_path(model_path);
  if (!target.empty()) data.prefixes_.push_back(prefix_of(target));
  return data;
}

ExternalData ExternalData::in_folder(const std::string& folder) {
  ExternalData data;
  if (!folder.empty()) data.prefixes_.push_back(folder + os::path_separators.back());
  return data;
}

const std::shared_ptr<const MappedFile>& ExternalData::open(std::string_view location, bool copied) {
  const std::string name = native_location(location);
  std::shared_ptr<const MappedFile>& file = files_[name];
  if (file) return file;
  check(stays_inside(name), "the external data location '{}' is not inside the model's folder", location);
  if (prefixes_.empty()) {
    fail(ErrorCode::no_such_file,
         "the external data file '{}' cannot be found for a model in memory: load the model from its path",
         location);
  }
  for (const std::string& prefix : prefixes_) {
    const std::string path = prefix + name;
    if (os::exists(path)) return file = MappedFile::open(path, copied);
  }
  fail(ErrorCode::no_such_file, "the external data file '{}' is missing", prefixes_.front() + name);
}

}  // namespace lissom
