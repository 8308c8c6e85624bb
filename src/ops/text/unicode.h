// UTF-8, letter case, general categories and scripts, with no regard to any locale.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace lissom {

inline constexpr char32_t no_character = 0x110000;

/// Reads the character at `position`, which is before the end, and moves past it. Where the text is not
/// UTF-8, it moves by one byte and gives `no_character`.
char32_t try_next_character(std::string_view text, size_t& position);
/// The same, but throws where the text is not UTF-8.
char32_t next_character(std::string_view text, size_t& position);
int64_t character_count(std::string_view text);

// Unicode's simple mappings, of one character to one.
char32_t lower_case(char32_t character);
char32_t upper_case(char32_t character);
/// All the characters that differ from this one only by case, itself among them. Some may repeat.
std::array<char32_t, 4> cases_of(char32_t character);
std::string mapped(std::string_view text, char32_t (*change)(char32_t));

/// A set with one bit for each general category.
uint32_t category_of(char32_t character);
/// The categories of a name such as "L" or "Nd", or 0 if there is none.
uint32_t categories_named(std::string_view name);

inline constexpr int no_script = -1;
int script_of(char32_t character);
/// For a name such as "Han" or "Old_Italic".
int script_named(std::string_view name);

}  // namespace lissom
