#include "ops/elementwise/number_text.h"

#include <algorithm>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "base/check.h"
#include "base/types/element_traits.h"
#include "ops/elementwise/program.h"

namespace lissom {
namespace {

using enum ElementType;

char decimal_point() { return *std::localeconv()->decimal_point; }

template <class T>
bool parse_integer(T& value, std::string_view text) {
  return std::from_chars(text.data() + text.starts_with('+'), text.data() + text.size(), value).ec ==
         std::errc();
}

}  // namespace

std::string number_text(const void* element, ElementType type) {
  char text[32];
  if (lane_type(type) == u64)
    return {text, std::to_chars(text, std::end(text), *static_cast<const uint64_t*>(element)).ptr};
  if (lane_type(type) == i64) {
    int64_t integer;
    convert(&integer, i64, element, type, 1);
    return {text, std::to_chars(text, std::end(text), integer).ptr};
  }
  double value;
  convert(&value, f64, element, type, 1);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  std::snprintf(text, sizeof text, "%.8g", value);
  std::string result = text;
  std::ranges::replace(result, decimal_point(), '.');
  return result;
}

void parse_number(void* element, ElementType type, std::string_view text, ConvertOptions options) {
  const std::string_view digits = text.substr(std::min(text.size(), text.find_first_not_of(" \t\n\v\f\r")));

  // ONNX Runtime reads a real number for these, and rounds it.
  const bool rounds = types::narrow_integers.contains(type);
  if (!rounds && (lane_type(type) == i64 || type == u64)) {  // which may need more digits than a double has
    if (int64_t value; parse_integer(value, digits)) return convert(element, type, &value, i64, 1);
    if (uint64_t value; parse_integer(value, digits)) return convert(element, type, &value, u64, 1);
  }
  std::string local(digits.substr(0, digits.find(',')));  // which may be the locale's decimal point
  std::ranges::replace(local, '.', decimal_point());
  char* end = nullptr;
  const double value = type == f32 ? std::strtof(local.c_str(), &end) : std::strtod(local.c_str(), &end);
  check(end != local.c_str(), "'{}' is not a number", text.substr(0, 64));
  if (!rounds) return convert(element, type, &value, f64, 1, options);
  const int64_t integer = std::abs(value) < 0x1p31 ? static_cast<int64_t>(std::round(value)) : 0;
  convert(element, type, &integer, i64, 1);
}

}  // namespace lissom
