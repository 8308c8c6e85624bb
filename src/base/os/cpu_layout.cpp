#include "base/os/cpu_layout.h"

#include <algorithm>
#include <charconv>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace lissom::os {
namespace {

/// Reads "0-3,8,10-11\n". Anything else gives an empty list.
CpuList parse_cpu_list(std::string_view text) {
  constexpr int implausible = 1 << 16;
  CpuList cpus;
  for (text = take_until(text, '\n'); !text.empty();) {
    const std::string_view range = take_until(text, ',');
    const char* const end = range.data() + range.size();
    int first = -1;
    const char* next = std::from_chars(range.data(), end, first).ptr;
    int last = first;
    if (next != end && *next == '-') next = std::from_chars(next + 1, end, last).ptr;
    if (next != end || first <= (cpus.empty() ? -1 : cpus.back()) || last >= implausible) return {};
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

/// Collects the sets that cover `cpus`, asking only about those that no earlier answer held.
std::vector<CpuList> covering_sets(const CpuList& cpus, FunctionRef<CpuList(int cpu)> set_of) {
  std::vector<CpuList> sets;
  std::string covered(cpus.empty() ? 0 : cpus.back() + 1, false);
  for (const int cpu : cpus) {
    if (covered[cpu]) continue;
    CpuList set = set_of(cpu);
    if (set.empty()) break;  // the system does not describe this
    for (const int member : set) {
      if (member <= cpus.back()) covered[member] = true;
    }
    sets.push_back(std::move(set));
  }
  return sets;
}

/// Divides the `count` CPUs from `first` into sets of `size`.
void append_sets(std::vector<CpuList>& sets, int first, int count, int size) {
  for (int i = 0; i < count; ++i) {
    if (i % size == 0) sets.emplace_back();
    sets.back().push_back(first + i);
  }
}

}  // namespace

CpuLayout linux_cpu_layout(FunctionRef<std::string(const std::string& path)> read) {
  const CpuList online = parse_cpu_list(read("online"));
  CpuLayout layout;
  if (!read("smt/active").starts_with('0')) {
    layout.cores = covering_sets(online, [&](int cpu) {
      return parse_cpu_list(read(format_text("cpu{}/topology/thread_siblings_list", cpu)));
    });
  }
  layout.caches = covering_sets(online, [&](int cpu) {
    // The folders are in the order of their levels, and the first two are the first level's.
    CpuList sharing;
    for (int index = 3; index >= 2 && sharing.empty(); --index)
      sharing = parse_cpu_list(read(format_text("cpu{}/cache/index{}/shared_cpu_list", cpu, index)));
    // A cache of one core is not the last: some Arm servers do not list the one that their cores share.
    return sharing.size() > 2 ? sharing : CpuList();
  });
  return layout;
}

CpuLayout apple_cpu_layout(FunctionRef<int(const std::string& name)> ask) {
  CpuLayout layout;
  const int levels = ask("hw.nperflevels");  // unknown before macOS 12
  for (int level = 0, first = 0; level < std::max(levels, 1); ++level) {
    const std::string prefix = levels > 0 ? format_text("hw.perflevel{}.", level) : "hw.";
    const int cpus = ask(prefix + "logicalcpu"), cores = ask(prefix + "physicalcpu");
    if (cores < 1 || cpus < cores) break;
    int sharing = ask(prefix + "cpusperl3");
    if (sharing < 1) sharing = ask(prefix + "cpusperl2");
    append_sets(layout.cores, first, cpus, cpus / cores);
    append_sets(layout.caches, first, cpus, sharing < 1 ? cpus : sharing);
    first += cpus;
  }
  return layout;
}

}  // namespace lissom::os
