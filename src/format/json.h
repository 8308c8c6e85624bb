// Reading small JSON documents, such as a model package's manifest.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lissom {

struct Json {
  enum class Kind { literal, number, text, list, object };

  /// Throws `invalid_argument`, with the position of the fault.
  static Json parse(std::string_view document);

  /// An object's member, or null.
  const Json* find(std::string_view name) const;

  Kind kind = Kind::literal;
  std::string key;          // if it is a member of an object
  std::string text;         // a string's contents, or how a number or a literal is spelt
  std::vector<Json> items;  // in the document's order; a repeated key keeps its last value
};

}  // namespace lissom
