#include "base/text.h"

#include <cmath>
#include <cstdio>

namespace lissom {

void append_text(std::string& out, std::string_view text) { out += text; }

void append_text(std::string& out, int64_t number) { out += std::to_string(number); }

void append_text(std::string& out, double number) {
  char digits[32];
  out.append(digits, std::snprintf(digits, sizeof digits, "%g", number));
}

void append_text(std::string& out, ElementType type) { out += name_of(type); }

void append_text(std::string& out, std::span<const int64_t> numbers) {
  out += '[';
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (i) out += ',';
    append_text(out, numbers[i]);
  }
  out += ']';
}

void Printable::append_c_string(std::string& out, const void* text) { out += static_cast<const char*>(text); }

std::string format_list(const char* pattern, std::initializer_list<Printable> arguments) {
  std::string out;
  const Printable* next = arguments.begin();
  for (; *pattern; ++pattern) {
    if (pattern[0] == '{' && pattern[1] == '}' && next != arguments.end()) {
      (next++)->append_to(out);
      ++pattern;
    } else {
      out += *pattern;
    }
  }
  return out;
}

void append_item(std::string& list, std::string_view item) {
  if (!list.empty()) list += ", ";
  list += item;
}

double parse_decimal(std::string_view text) {
  const bool negative = text.starts_with('-');
  double digits = 0;
  int exponent = 0;
  bool fraction = false;
  for (const char c : take_until(text, 'e')) {
    fraction |= c == '.';
    if (c < '0' || c > '9') continue;
    digits = digits * 10 + (c - '0');
    exponent -= fraction;
  }
  if (!text.empty()) exponent += static_cast<int>(parse_decimal(text));
  const double power = std::pow(10.0, std::abs(exponent));
  return (negative ? -1 : 1) * (exponent < 0 ? digits / power : digits * power);
}

bool has_word(std::string_view words, std::string_view word, char separator) {
  while (!words.empty()) {
    if (take_until(words, separator) == word) return true;
  }
  return false;
}

std::string_view take_until(std::string_view& text, char separator) {
  const size_t end = text.find(separator);
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  return taken;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

}  // namespace lissom
