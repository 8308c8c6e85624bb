#include "graph/attribute.h"

namespace lissom {

Attribute::Attribute(std::string_view attribute_name, Content value)
    : name(attribute_name), content(std::move(value)) {}
Attribute::Attribute(std::string_view attribute_name, const Shape& numbers)
    : Attribute(attribute_name, Content(std::vector<int64_t>(numbers.begin(), numbers.end()))) {}
Attribute::Attribute(const Attribute&) = default;
Attribute::Attribute(Attribute&&) noexcept = default;
Attribute& Attribute::operator=(const Attribute&) = default;
Attribute& Attribute::operator=(Attribute&&) noexcept = default;
Attribute::~Attribute() = default;

Attribute Attribute::integer(std::string_view attribute_name, int64_t number) {
  return {attribute_name, Content(number)};
}

std::string_view name_of(AttributeKind kind) {
  static constexpr char names[][8] = {"int",     "float",  "string", "ints", "floats",
                                      "strings", "tensor", "graph",  "type"};
  return names[static_cast<int>(kind)];
}

}  // namespace lissom
