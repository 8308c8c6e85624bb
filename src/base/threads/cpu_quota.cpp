#include "base/threads/cpu_quota.h"

#include <algorithm>
#include <charconv>

#include "base/os/os.h"
#include "base/text.h"

namespace lissom {
namespace {

/// 0 unless the text starts with a number.
double leading_number(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return static_cast<double>(number);
}

std::optional<double> quota_of_group(const std::string& folder, bool unified) {
  const std::string text = unified ? os::read_system_file(folder + "/cpu.max")
                                   : os::read_system_file(folder + "/cpu.cfs_quota_us") + " " +
                                         os::read_system_file(folder + "/cpu.cfs_period_us");
  std::string_view rest = text;
  const double quota = leading_number(take_until(rest, ' ')), period = leading_number(rest);
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

/// From lines such as "0::/a/b" and "4:cpu,cpuacct:/a/b".
std::string_view own_group(std::string_view groups, bool unified) {
  while (!groups.empty()) {
    std::string_view line = take_until(groups, '\n');
    take_until(line, ':');
    const std::string_view controllers = take_until(line, ':');
    if (unified ? controllers.empty() : has_word(controllers, "cpu", ',')) return line;
  }
  return {};
}

}  // namespace

std::optional<double> cpu_quota(const std::string& root) {
  const std::string groups = os::read_system_file(root + "/proc/self/cgroup");
  const std::string mounts = os::read_system_file(root + "/proc/self/mountinfo");
  std::optional<double> least;
  for (std::string_view rest = mounts; !rest.empty();) {
    // "36 35 0:30 /top /sys/fs/cgroup/cpu rw shared:1 - cgroup cgroup rw,cpu,cpuacct"
    std::string_view line = take_until(rest, '\n');
    const bool unified = line.find(" - cgroup2 ") != line.npos;
    const std::string_view options = line.substr(line.rfind(' ') + 1);
    if (!unified && (line.find(" - cgroup ") == line.npos || !has_word(options, "cpu", ','))) continue;
    for (int field = 0; field < 3; ++field) take_until(line, ' ');
    const std::string_view top = take_until(line, ' ');
    const std::string mount = root + std::string(take_until(line, ' '));

    // A container often has only its own part of the tree mounted.
    std::string_view group = own_group(groups, unified);
    if (top != "/") group = group.starts_with(top) ? group.substr(top.size()) : "";
    for (;; group = group.substr(0, group.rfind('/'))) {
      if (const std::optional<double> quota = quota_of_group(mount + std::string(group), unified))
        least = std::min(*quota, least.value_or(*quota));
      if (!group.starts_with('/')) break;
    }
  }
  return least;
}

}  // namespace lissom
