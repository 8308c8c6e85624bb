#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "lissom/value.h"

namespace lissom {

class Graph;

/// In the order of Attribute::Content's alternatives.
enum class AttributeKind : uint8_t { integer, real, text, integers, reals, texts, tensor, graph, type };

std::string_view name_of(AttributeKind kind);

/// A named setting of a node. A sparse tensor is held as a dense one.
struct Attribute {
  using Content = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, Tensor, std::shared_ptr<Graph>, ValueType>;

  Attribute(std::string_view attribute_name, Content value);
  Attribute(std::string_view attribute_name, const Shape& numbers);
  template <std::integral T>
  Attribute(std::string_view attribute_name, T number) : Attribute(integer(attribute_name, number)) {}
  Attribute(const Attribute&);
  Attribute(Attribute&&) noexcept;
  Attribute& operator=(const Attribute&);
  Attribute& operator=(Attribute&&) noexcept;
  ~Attribute();

  AttributeKind kind() const { return static_cast<AttributeKind>(content.index()); }

  std::string name;
  Content content;
  bool is_default = false;  // supplied by the operator's definition, not by the model

 private:
  static Attribute integer(std::string_view attribute_name, int64_t number);
};

using Attributes = std::vector<Attribute>;

}  // namespace lissom
