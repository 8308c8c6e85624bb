// The files beside a model that hold its large tensors.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"

namespace lissom {

class ExternalData {
 public:
  /// Looks beside the path as given, then beside the file that it links to.
  static ExternalData beside(const std::string& model_path);
  /// An empty folder stands for none, and then every location is refused.
  static ExternalData in_folder(const std::string& folder);

  /// Maps each file once. A location must not name anything outside the folder, but it may be a symbolic
  /// link to anywhere, as in a Hugging Face cache.
  const std::shared_ptr<const MappedFile>& open(std::string_view location, bool copied);

 private:
  std::vector<std::string> prefixes_;  // each is empty or ends with a slash
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace lissom
