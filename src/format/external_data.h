// The files beside a model that hold its large tensors.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory/mapped_file.h"

namespace lissom {

/// A path without its folder.
std::string file_name_of(std::string_view path);

/// The path at which to write a model's data file. Throws unless the location is relative, and names another
/// file than the model.
std::string data_path(std::string_view model_path, std::string_view location);

class ExternalData {
 public:
  /// Looks beside the path as given, then beside the file that it links to.
  static ExternalData beside(const std::string& model_path);
  /// An empty folder stands for the working one.
  static ExternalData in_folder(const std::string& folder);

  /// The file's path, or an empty one if it is missing. With its links followed, it must lie within one of
  /// the folders: in a Hugging Face cache, the model and its data both link into the same. `what` names the
  /// location in that error.
  std::string locate(std::string_view location, const char* what) const;

  /// Maps each located file once.
  const std::shared_ptr<const MappedFile>& open(std::string_view location, bool may_change);

 private:
  bool holds(std::string_view resolved_path) const;

  std::vector<std::string> prefixes_;  // each is empty or ends with a slash
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace lissom
