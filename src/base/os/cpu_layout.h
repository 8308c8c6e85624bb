// Which logical CPUs share a core or a cache. The readers for Linux and macOS take their source as a
// function, so that tests can describe any machine.
#pragma once

#include <string>
#include <vector>

#include "base/function.h"

namespace lissom::os {

/// Numbers of logical CPUs, in ascending order. On Windows a number is 64 times the processor group, plus
/// the CPU's bit in the group's mask.
using CpuList = std::vector<int>;

/// Either list may miss CPUs that the system does not describe.
struct CpuLayout {
  std::vector<CpuList> cores;   // the hardware threads of each physical core
  std::vector<CpuList> caches;  // the CPUs behind each last-level cache
};

/// `read` returns a file under /sys/devices/system/cpu/, or nothing. It is called at most once for each
/// physical core, and a few times for each last-level cache.
CpuLayout linux_cpu_layout(FunctionRef<std::string(const std::string& path)> read);

/// `ask` returns a number from sysctl, or 0. Apple's systems give only counts, so the CPUs are numbered
/// here, from the fastest kind of core down.
CpuLayout apple_cpu_layout(FunctionRef<int(const std::string& name)> ask);

}  // namespace lissom::os
