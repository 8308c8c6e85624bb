#include "arguments.h"

#include <algorithm>
#include <charconv>

namespace lissom::tool {
namespace {

/// "NAME=VALUE" as its halves. Without '=' the name is empty.
std::pair<std::string, std::string_view> split(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos) return {"", text};
  return {std::string(text.substr(0, equals)), text.substr(equals + 1)};
}

int64_t parse_size(std::string_view text) {
  const Shape sizes = parse_sizes(text);
  if (sizes.size() != 1) refuse("'" + std::string(text) + "' is not one number");
  return sizes[0];
}

}  // namespace

const char* const usage = R"(Usage: lissom-run MODEL [[NAME=]FILE.npy]... [OPTION]...

Runs an ONNX model and times it. A file without a name goes to the first free input.
Inputs left out are made up: float and double are noise, int32, int64 and bool are 1, the rest 0.

  --dim NAME=N       a free dimension of made-up inputs
  --shape NAME=N,N   the shape of a made-up input
  --threads N        0, the default, uses every core
  --runs N           timed runs after the first; by default as many as fit into a second
  --no-rewrite       run each node as the model spells it
  --output FOLDER    save the outputs there, as output_0.npy and so on
)";

void refuse(const std::string& reason) { throw Error(ErrorCode::invalid_argument, reason); }

Shape parse_sizes(std::string_view text) {
  Shape sizes;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    if (*next == ',' || *next == ' ') {
      ++next;
      continue;
    }
    int64_t size = 0;
    const auto [rest, error] = std::from_chars(next, end, size);
    if (error != std::errc() || size < 0) refuse("'" + std::string(text) + "' is not made of whole numbers");
    sizes.push_back(size);
    next = rest;
  }
  return sizes;
}

Arguments parse_arguments(std::span<const std::string> words) {
  Arguments arguments;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const auto value = [&]() -> std::string_view {
      if (++i == words.size()) refuse(word + " needs a value");
      return words[i];
    };
    if (word == "--help" || word == "-h") {
      arguments.help = true;
    } else if (word == "--dim") {
      const auto [name, size] = split(value());
      arguments.dimensions.emplace_back(name, parse_size(size));
    } else if (word == "--shape") {
      const auto [name, sizes] = split(value());
      arguments.shapes.emplace_back(name, parse_sizes(sizes));
    } else if (word == "--threads") {
      arguments.options.threads = static_cast<int>(std::min<int64_t>(parse_size(value()), 4096));
    } else if (word == "--runs") {
      arguments.runs = parse_size(value());
    } else if (word == "--no-rewrite") {
      arguments.options.rewrite = false;
    } else if (word == "--output") {
      arguments.output_folder = value();
    } else if (word.starts_with('-')) {
      refuse("there is no option " + word + "; see --help");
    } else if (arguments.model.empty()) {
      arguments.model = word;
    } else {
      arguments.files.emplace_back(split(word));
    }
  }
  if (arguments.model.empty() && !arguments.help) refuse("no model is given; see --help");
  return arguments;
}

}  // namespace lissom::tool
