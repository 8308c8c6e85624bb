// Building messages without iostreams, which would cost more than the rest of this folder.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "lissom/tensor.h"

namespace lissom {

// A type becomes printable through an overload of append_text in its own namespace.
void append_text(std::string& out, std::string_view text);
void append_text(std::string& out, int64_t number);
void append_text(std::string& out, double number);
void append_text(std::string& out, ElementType type);
void append_text(std::string& out, std::span<const int64_t> numbers);

/// A reference to something printable, so that formatting is compiled once.
class Printable {
 public:
  template <class T>
  Printable(const T& value) : value_(&value), append_(&append_as<T>) {}
  Printable(const char* text) : value_(text), append_(&append_c_string) {}

  void append_to(std::string& out) const { append_(out, value_); }

 private:
  template <class T>
  static void append_as(std::string& out, const void* value) {
    if constexpr (std::integral<T>) {
      append_text(out, static_cast<int64_t>(*static_cast<const T*>(value)));
    } else {
      append_text(out, *static_cast<const T*>(value));
    }
  }
  static void append_c_string(std::string& out, const void* text);

  const void* value_;
  void (*append_)(std::string&, const void*);
};

std::string format_list(const char* pattern, std::initializer_list<Printable> arguments);

/// Replaces each "{}" in the pattern with the next argument.
template <class... Arguments>
std::string format_text(const char* pattern, const Arguments&... arguments) {
  return format_list(pattern, {arguments...});
}

/// Appends an item to a comma-separated list.
void append_item(std::string& list, std::string_view item);

/// Reads a number such as "-1.5e-3" whatever the locale. For text in the source, which is well formed.
double parse_decimal(std::string_view text);

/// With the ASCII letters in lower case.
std::string lower_case(std::string_view text);

/// Whether `word` is among the words that `separator` parts.
bool has_word(std::string_view words, std::string_view word, char separator = ' ');

/// Removes and returns the text before the first `separator`, or all of it if there is none.
std::string_view take_until(std::string_view& text, char separator);

}  // namespace lissom
