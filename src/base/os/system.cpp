#include "lissom/system.h"

#include "base/os/cpu.h"

namespace lissom {

std::string_view version() {
#if defined(LISSOM_PRERELEASE)
  return LISSOM_PRERELEASE;
#else
  return LISSOM_VERSION;
#endif
}

std::string_view instruction_set() { return active_target().name; }

}  // namespace lissom
