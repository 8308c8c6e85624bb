// Throwing lissom::Error. A message states the broken rule with the offending values, in lower case.
#pragma once

#include "base/text.h"
#include "lissom/error.h"

namespace lissom {

[[noreturn, gnu::cold]] void fail_list(ErrorCode code, const char* pattern,
                                       std::initializer_list<Printable> arguments);

template <class... Arguments>
[[noreturn, gnu::cold]] void fail(ErrorCode code, const char* pattern, const Arguments&... arguments) {
  fail_list(code, pattern, {arguments...});
}

/// Throws `invalid_argument` unless the condition holds.
template <class... Arguments>
[[gnu::always_inline]] inline void check(bool condition, const char* pattern, const Arguments&... arguments) {
  if (!condition) [[unlikely]]
    fail(ErrorCode::invalid_argument, pattern, arguments...);
}

}  // namespace lissom
