#include "slim/selected_files.h"

#include "base/text.h"
#include "ops/core/registry.h"
#include "slim/features.h"

namespace lissom {

#define LISSOM_OPERATOR(identifier) extern const Operator op_##identifier;
#include "ops/operators.def"
#undef LISSOM_OPERATOR

namespace slim {
namespace {

struct Definition {
  const char* identifier;
  const Operator* op;
};

constexpr Definition definitions[] = {
#define LISSOM_OPERATOR(identifier) {#identifier, &op_##identifier},
#include "ops/operators.def"
#undef LISSOM_OPERATOR
};

constexpr const char* banner = "// Generated for a slim build of Lissom.\n";

/// Any bytes as a string literal.
std::string literal(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char letter : text) {
    if (letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' && letter != '?') {
      quoted += static_cast<char>(letter);
    } else {
      quoted += format_text("\\{}{}{}", letter >> 6, letter >> 3 & 7, letter & 7);
    }
  }
  return quoted + '"';
}

std::string has_function(const Names& features) {
  std::string tests;
  for (const std::string& name : features) tests += format_text("feature == {} ||\n         ", literal(name));
  return format_text(
      "consteval bool has([[maybe_unused]] std::string_view feature) {\n  return {}false;\n}\n", tests);
}

std::string header(const char* name_space, const std::string& body) {
  return format_text("{}#pragma once\n\n#include <string_view>\n\nnamespace {} {\n\n{}\n}\n", banner,
                     name_space, body);
}

}  // namespace

std::map<std::string, std::string> selected_files(const Selection& selection, std::string_view command) {
  std::string operators = banner, left_out;
  for (const auto& [identifier, op] : definitions) {
    const std::string name = qualified_name(op->domain, op->name);
    if (selection.operators.contains(name)) {
      operators += format_text("LISSOM_OPERATOR({})\n", identifier);
    } else if (std::string_view(op->domain) != internal_domain) {
      left_out += name + ' ';
    }
  }
  const std::string constants = format_text(
      "inline constexpr const char* command = {};\n"
      "inline constexpr const char* left_out_operators = {};\n\n",
      literal(command), literal(left_out));
  // The C ABI has a header of its own, which seldom changes, because it takes long to compile.
  Names requested = selection.features;
  std::erase_if(requested,
                [](const std::string& name) { return find_feature(name)->need != Need::on_request; });
  return {{"operators.def", operators},
          {"features.h", header("lissom::selected", constants + has_function(selection.features))},
          {"requested_features.h", header("lissom::requested", has_function(requested))}};
}

}  // namespace slim
}  // namespace lissom
