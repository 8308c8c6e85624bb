// The input is a pattern, a null character and a text.
#include <algorithm>

#include "ops/text/regex.h"
#include "target.h"

namespace lissom::fuzz {

void search(std::string_view input) {
  const size_t end = std::min(input.find('\0'), input.size());
  const std::string_view text = input.substr(std::min(end + 1, input.size()), 64);
  succeeds([&] {
    const Regex regex(input.substr(0, end));
    Matcher matcher(regex);
    const std::optional<std::string_view> found = matcher.find(text, 0);
    require(matcher.matches_whole(text) == (found && found->size() == text.size()),
            "the longest first match is the whole text if that matches");
  });
}

}  // namespace lissom::fuzz

LISSOM_FUZZ(search);
