// The share of the CPUs that a container is given.
#pragma once

#include <optional>
#include <string>

namespace lissom {

/// How many CPUs' worth of time the process's control group and those above it allow, in cgroup v1 or v2.
/// Empty if there is no limit, or no /proc or /sys to tell. `root` goes before every path.
std::optional<double> cpu_quota(const std::string& root = {});

}  // namespace lissom
