// The command line of lissom-run.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lissom/lissom.h"

namespace lissom::tool {

extern const char* const usage;

struct Arguments {
  bool help = false;
  std::string model;
  Options options;
  std::vector<std::pair<std::string, std::string>> files;  // by input, whose name may be empty
  std::vector<std::pair<std::string, int64_t>> dimensions;
  std::vector<std::pair<std::string, Shape>> shapes;
  int64_t runs = -1;  // as many as fit into a second, if negative
  std::string output_folder;
};

Arguments parse_arguments(std::span<const std::string> words);

/// "1, 3,224," as its numbers.
Shape parse_sizes(std::string_view text);

[[noreturn]] void refuse(const std::string& reason);

}  // namespace lissom::tool
