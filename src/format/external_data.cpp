#include "format/external_data.h"

#include <unistd.h>

#include <cstdlib>

#include "base/check.h"

namespace lissom {
namespace {

std::string prefix_of(std::string_view path) { return std::string(path.substr(0, path.rfind('/') + 1)); }

bool stays_inside(std::string_view location) {
  if (location.empty() || location.front() == '/' || location.find('\0') != location.npos) return false;
  while (!location.empty()) {
    if (take_until(location, '/') == "..") return false;
  }
  return true;
}

}  // namespace

ExternalData ExternalData::beside(const std::string& model_path) {
  ExternalData data;
  data.prefixes_.push_back(prefix_of(model_path));
  const std::unique_ptr<char, void (*)(void*)> target(realpath(model_path.c_str(), nullptr), std::free);
  if (target) data.prefixes_.push_back(prefix_of(target.get()));
  return data;
}

ExternalData ExternalData::in_folder(const std::string& folder) {
  ExternalData data;
  if (!folder.empty()) data.prefixes_.push_back(folder + '/');
  return data;
}

const std::shared_ptr<const MappedFile>& ExternalData::open(std::string_view location) {
  const std::string name(location);
  std::shared_ptr<const MappedFile>& file = files_[name];
  if (file) return file;
  check(stays_inside(location), "the external data location '{}' is not inside the model's folder", location);
  if (prefixes_.empty()) {
    fail(ErrorCode::no_such_file,
         "the external data file '{}' cannot be found for a model in memory: load the model from its path",
         location);
  }
  for (const std::string& prefix : prefixes_) {
    const std::string path = prefix + name;
    if (access(path.c_str(), F_OK) == 0) return file = MappedFile::open(path);
  }
  fail(ErrorCode::no_such_file, "the external data file '{}' is missing", prefixes_.front() + name);
}

}  // namespace lissom
