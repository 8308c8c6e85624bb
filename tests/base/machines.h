// Made-up machines.
#pragma once

#include <algorithm>
#include <numeric>

#include "base/threads/topology.h"

namespace lissom {

inline os::CpuList cpu_range(int begin, int end) {
  os::CpuList cpus(end - begin);
  std::iota(cpus.begin(), cpus.end(), begin);
  return cpus;
}

/// One CPU to a core, and `group_size` cores to a cache.
inline Topology plain_machine(int cores, int group_size) {
  os::CpuLayout layout;
  for (int first = 0; first < cores; first += group_size)
    layout.caches.push_back(cpu_range(first, std::min(first + group_size, cores)));
  return {layout, cpu_range(0, cores)};
}

}  // namespace lissom
