#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace lissom {

/// What a model says about itself.
struct Metadata {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;
  std::vector<std::pair<std::string, std::string>> custom;
};

}  // namespace lissom
