#include "ops/text/unicode.h"

#include <algorithm>

#include "base/check.h"

namespace lissom {
namespace {

/// Every `step`th character from `first` to `first + span` has its other case `distance` away.
struct CaseRun {
  uint32_t first : 21;
  uint32_t span : 9;
  uint32_t step : 2;
  int32_t distance;
};

#include "ops/text/unicode_tables.inc"

char32_t other_case(std::span<const CaseRun> runs, char32_t character) {
  const auto after = std::ranges::partition_point(runs, [&](CaseRun run) { return run.first <= character; });
  if (after == runs.begin()) return character;
  const CaseRun run = after[-1];
  const uint32_t offset = character - run.first;
  return offset <= run.span && offset % run.step == 0 ? character + run.distance : character;
}

void append_character(std::string& text, char32_t character) {
  if (character < 0x80) return text.push_back(static_cast<char>(character));
  int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xff80 >> following | character >> 6 * following);
  while (following-- > 0) text += static_cast<char>(0x80 | (character >> 6 * following & 0x3f));
}

}  // namespace

char32_t try_next_character(std::string_view text, size_t& position) {
  const size_t start = position;
  const auto lead = static_cast<uint8_t>(text[position++]);
  if (lead < 0x80) return lead;
  const size_t following = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
  bool valid = lead >= 0xc0 && lead < 0xf8 && following <= text.size() - position;
  char32_t character = lead & (0x3f >> following);
  for (size_t i = 0; valid && i < following; ++i) {
    const auto byte = static_cast<uint8_t>(text[position++]);
    valid = (byte & 0xc0) == 0x80;
    character = character << 6 | (byte & 0x3f);
  }
  constexpr char32_t least[] = {0, 0x80, 0x800, 0x10000};
  const bool surrogate = character >= 0xd800 && character < 0xe000;
  if (valid && character >= least[following] && character <= 0x10ffff && !surrogate) return character;
  position = start + 1;
  return no_character;
}

char32_t next_character(std::string_view text, size_t& position) {
  const char32_t character = try_next_character(text, position);
  check(character != no_character, "a string is not UTF-8 at its byte {}", position - 1);
  return character;
}

int64_t character_count(std::string_view text) {
  int64_t count = 0;
  for (size_t position = 0; position < text.size(); ++count) next_character(text, position);
  return count;
}

char32_t lower_case(char32_t character) {
  if (character < 0x80) return character >= 'A' && character <= 'Z' ? character + 32 : character;
  return other_case(lower_runs, character);
}

char32_t upper_case(char32_t character) {
  if (character < 0x80) return character >= 'a' && character <= 'z' ? character - 32 : character;
  return other_case(upper_runs, character);
}

std::array<char32_t, 4> cases_of(char32_t character) {
  for (const auto& cases : irregular_cases) {
    if (std::ranges::find(cases, character) != cases.end()) return {cases[0], cases[1], cases[2], cases[3]};
  }
  return {character, character, lower_case(character), upper_case(character)};
}

std::string mapped(std::string_view text, char32_t (*change)(char32_t)) {
  std::string result;
  for (size_t position = 0; position < text.size();)
    append_character(result, change(next_character(text, position)));
  return result;
}

uint32_t category_of(char32_t character) {
  const uint32_t run = std::ranges::upper_bound(category_runs, uint32_t{character} << 5 | 31)[-1];
  return uint32_t{1} << (run & 31);
}

uint32_t categories_named(std::string_view name) {
  uint32_t categories = 0;
  for (size_t i = 0; !name.empty() && 2 * i < category_names.size(); ++i) {
    const std::string_view category = category_names.substr(2 * i, 2);
    // As in RE2, unassigned characters are in no class.
    if (category.starts_with(name) && category != "Cn") categories |= uint32_t{1} << i;
  }
  return categories;
}

int script_of(char32_t character) {
  static const uint32_t scriptless =
      categories_named("Co") | categories_named("Cs") | category_of(0xffff);  // Cn
  if (category_of(character) & scriptless) return no_script;
  return static_cast<int>(std::ranges::upper_bound(script_runs, uint32_t{character} << 8 | 255)[-1] & 255);
}

int script_named(std::string_view name) {
  std::string_view rest = script_names;
  for (int script = 0; !rest.empty(); ++script) {
    if (take_until(rest, ' ') == name) return script;
  }
  return no_script;
}

}  // namespace lissom
