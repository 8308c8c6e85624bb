// The cores that a thread may use, and the caches that they share.
#pragma once

#include <vector>

#include "base/os/cpu_layout.h"

namespace lissom {

class Topology {
 public:
  /// The allowed cores behind one last-level cache. Cores are numbered group by group.
  struct CacheGroup {
    int first_core = 0;
    int cores = 0;
    os::CpuList cpus;
  };

  /// This machine within the calling thread's affinity mask. The machine is read once in a process.
  static Topology of_this_thread();

  /// `allowed` must not be empty. A CPU that the layout misses is a core of its own, and such cores are
  /// grouped by 64 CPU numbers, as Windows' processor groups are.
  Topology(const os::CpuLayout& layout, const os::CpuList& allowed);

  int cpus() const { return cpus_; }
  /// The physical cores that have an allowed CPU.
  int cores() const { return static_cast<int>(group_by_core_.size()); }
  const std::vector<CacheGroup>& groups() const { return groups_; }

  const CacheGroup& group_of_core(int core) const { return groups_[group_by_core_[core]]; }
  /// The first group, for a CPU that is unknown or not allowed.
  const CacheGroup& group_of_cpu(int cpu) const {
    return groups_[static_cast<size_t>(cpu) < group_by_cpu_.size() ? group_by_cpu_[cpu] : 0];
  }

 private:
  int cpus_;
  std::vector<CacheGroup> groups_;
  std::vector<int> group_by_core_;
  std::vector<int> group_by_cpu_;
};

}  // namespace lissom
