#include "base/threads/thread_count.h"

#if defined(__linux__)
#include <sched.h>
#endif

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <thread>

#include "base/check.h"
#include "base/threads/cpu_quota.h"
#include "base/threads/thread_pool.h"
#include "lissom/system.h"

namespace lissom {
namespace {

int usable_cpus() {
  auto cpus = static_cast<int>(std::thread::hardware_concurrency());
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
  // Rounded down: threads that overdraw a quota are all stopped until its next period.
  static const double quota = cpu_quota().value_or(max_threads);
  cpus = static_cast<int>(std::min<double>(cpus, quota));
#endif
  return cpus;
}

int thread_cap() {
  const char* setting = std::getenv("LISSOM_THREADS");
  const std::string_view text = setting ? setting : "";
  if (text.empty()) return max_threads;
  int cap = 0;
  const char* end = text.data() + text.size();
  check(std::from_chars(text.data(), end, cap).ptr == end && cap >= 1,
        "LISSOM_THREADS must be a positive number, not '{}'", text);
  return std::min(cap, max_threads);
}

}  // namespace

int granted_threads(int asked) {
  check(asked >= 0, "the number of threads cannot be {}", asked);
  return std::clamp(asked ? asked : usable_cpus(), 1, thread_cap());
}

int default_thread_count() { return granted_threads(0); }

}  // namespace lissom
