#include "base/threads/topology.h"

#include <mutex>

#include "base/os/scheduling.h"
#include "base/threads/mutex.h"

namespace lissom {
namespace {

/// For each CPU below `cpu_end`, the number of its set, which is below `sets.size() + cpu_end`. The CPUs in
/// none get numbers beyond the sets', `unlisted_size` to each.
std::vector<int> set_numbers(const std::vector<os::CpuList>& sets, int cpu_end, int unlisted_size) {
  const auto count = static_cast<int>(sets.size());
  std::vector<int> numbers(cpu_end);
  for (int cpu = 0; cpu < cpu_end; ++cpu) numbers[cpu] = count + cpu / unlisted_size;
  for (int set = 0; set < count; ++set) {
    for (const int cpu : sets[set]) {
      if (cpu < cpu_end) numbers[cpu] = set;
    }
  }
  return numbers;
}

const os::CpuLayout& machine_layout() {
  static Mutex mutex;  // makes a fork wait for the first reader
  const std::lock_guard lock(mutex);
  static const auto* const layout = new os::CpuLayout(os::cpu_layout());
  return *layout;
}

}  // namespace

Topology Topology::of_this_thread() { return {machine_layout(), os::allowed_cpus()}; }

Topology::Topology(const os::CpuLayout& layout, const os::CpuList& allowed)
    : cpus_(static_cast<int>(allowed.size())), group_by_cpu_(allowed.back() + 1) {
  const int cpu_end = allowed.back() + 1;
  const std::vector<int> core_of = set_numbers(layout.cores, cpu_end, 1);
  const std::vector<int> cache_of = set_numbers(layout.caches, cpu_end, 64);
  std::vector<int> cpus_in_core(layout.cores.size() + cpu_end);
  std::vector<int> group_of_cache(layout.caches.size() + cpu_end, -1), group_of_core(cpus_in_core.size());
  for (const int cpu : allowed) {
    // A core belongs to the group of its first CPU, even if a hypervisor claims another for the second.
    const int core = core_of[cpu];
    if (cpus_in_core[core]++ == 0) {
      int& group = group_of_cache[cache_of[cpu]];
      if (group < 0) {
        group = static_cast<int>(groups_.size());
        groups_.emplace_back();
      }
      group_of_core[core] = group;
      ++groups_[group].cores;
    }
    group_by_cpu_[cpu] = group_of_core[core];
    groups_[group_of_core[core]].cpus.push_back(cpu);
  }
  for (size_t group = 0; group < groups_.size(); ++group) {
    groups_[group].first_core = cores();
    group_by_core_.resize(cores() + groups_[group].cores, static_cast<int>(group));
  }
}

}  // namespace lissom
