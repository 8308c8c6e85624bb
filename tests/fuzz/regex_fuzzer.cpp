// The input is a pattern, a null character and a text.
#include <algorithm>

#include "ops/text/regex.h"
#include "target.h"

namespace lissom::fuzz {

void search(std::string_view input) {
  const size_t end = std::min(input.find('\0'), input.size());
  const std::string_view text = input.substr(std::min(end + 1, input.size()), 64);
  succeeds([&] {
    const CachedRegex regex(input.substr(0, end));
    Matcher matcher(regex, nullptr), plain(static_cast<const Regex&>(regex));
    const std::optional<std::string_view> found = matcher.find(text, 0);
    const std::optional<std::string_view> expected = plain.find(text, 0);
    require(found == expected && (!found || found->data() == expected->data()),
            "the automaton finds the same match");
    require(matcher.matches_whole(text) == (found && found->size() == text.size()),
            "the longest first match is the whole text if that matches");
  });
}

}  // namespace lissom::fuzz

LISSOM_FUZZ(search);
