#include "lissom/system.h"

#include <algorithm>
#include <thread>

#if defined(__linux__)
#include <sched.h>
#endif

#include "base/cpu.h"
#include "base/thread_pool.h"

namespace lissom {

std::string_view version() {
#if defined(LISSOM_PRERELEASE)
  return LISSOM_PRERELEASE;
#else
  return LISSOM_VERSION;
#endif
}

std::string_view instruction_set() { return name_of(active_isa(), active_byte_dot()); }

int default_thread_count() {
  int cpus = static_cast<int>(std::thread::hardware_concurrency());
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
#endif
  return std::clamp(cpus, 1, max_threads);
}

}  // namespace lissom
