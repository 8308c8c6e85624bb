#include "base/threads/thread_count.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "base/check.h"
#include "base/threads/cpu_quota.h"
#include "base/threads/mutex.h"
#include "base/threads/topology.h"
#include "lissom/system.h"

namespace lissom {
namespace {

std::optional<double> quota_of_process() {
#if defined(__linux__)
  static Mutex mutex;  // makes a fork wait for the first reader
  const std::lock_guard lock(mutex);
  static const std::optional<double> quota = cpu_quota();
  return quota;
#else
  return std::nullopt;
#endif
}

/// 0 if the environment variable is unset or empty.
int count_in(const char* variable, int least) {
  const char* setting = std::getenv(variable);
  const std::string_view text = setting ? setting : "";
  if (text.empty()) return 0;
  int count = -1;
  const char* end = text.data() + text.size();
  check(std::from_chars(text.data(), end, count).ptr == end && count >= least,
        "{} must be {}a positive number, not '{}'", variable, least == 0 ? "0 or " : "", text);
  return count;
}

}  // namespace

int default_threads(const Topology& topology, std::optional<double> quota) {
  // Rounded down: threads that overdraw a quota are all stopped until its next period.
  return quota ? static_cast<int>(std::clamp<double>(*quota, 1, topology.cores())) : topology.cores();
}

int most_threads(const Topology& topology) { return std::max(topology.cpus(), 256); }

int granted_threads(int asked) {
  check(asked >= 0, "the number of threads cannot be {}", asked);
  if (asked == 0) asked = count_in("ORT_INTRA_OP_NUM_THREADS", 0);
  const int given_cap = count_in("LISSOM_THREADS", 1), cap = given_cap ? given_cap : INT_MAX;
  if (asked == 1 || cap == 1) return 1;
  const Topology topology = Topology::of_this_thread();
  return std::min(
      {asked ? asked : default_threads(topology, quota_of_process()), most_threads(topology), cap});
}

int default_thread_count() { return granted_threads(0); }

}  // namespace lissom
