#pragma once

#include <string>
#include <string_view>

namespace lissom::slim {

/// The text of a file whose meaning lies in ASCII, without what editors and terminals add: it is read as
/// UTF-8, UTF-16 or UTF-32; lines end in '\n'; marks that take no room are dropped; all blanks become ' '
/// and all double quotes '"'. Any other character becomes '?'.
std::string plain_text(std::string_view bytes);

}  // namespace lissom::slim
