#include "base/check.h"

namespace lissom {

void fail_list(ErrorCode code, const char* pattern, std::initializer_list<Printable> arguments) {
  throw Error(code, format_list(pattern, arguments));
}

}  // namespace lissom
