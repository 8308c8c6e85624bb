// UTF-8, letter case and general categories, with no regard to any locale.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lissom {

/// Reads the character at `position`, which is before the end, and moves past it. Throws if it is not UTF-8.
char32_t next_character(std::string_view text, size_t& position);
int64_t character_count(std::string_view text);

// Unicode's simple mappings, of one character to one.
char32_t lower_case(char32_t character);
char32_t upper_case(char32_t character);
/// The same for all the cases of a letter.
char32_t folded_case(char32_t character);
std::string mapped(std::string_view text, char32_t (*change)(char32_t));

/// A set with one bit for each general category.
uint32_t category_of(char32_t character);
/// The categories of a name such as "L" or "Nd", or 0 if there is none.
uint32_t categories_named(std::string_view name);

bool is_space(char32_t character);

}  // namespace lissom
