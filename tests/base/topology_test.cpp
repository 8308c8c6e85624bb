#include "base/threads/topology.h"

#include <gtest/gtest.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/machines.h"
#include "base/text.h"
#include "base/threads/thread_count.h"

namespace lissom {
namespace {

using Counts = std::vector<int>;

Counts cores_by_group(const Topology& topology) {
  Counts counts;
  for (const Topology::CacheGroup& group : topology.groups()) counts.push_back(group.cores);
  return counts;
}

struct Sysfs {
  void describe(int cpu, const std::string& core, int cache_index, const std::string& cache) {
    files[format_text("cpu{}/topology/thread_siblings_list", cpu)] = core + "\n";
    files[format_text("cpu{}/cache/index{}/shared_cpu_list", cpu, cache_index)] = cache + "\n";
  }

  os::CpuLayout layout() {
    return os::linux_cpu_layout([&](const std::string& path) {
      ++reads;
      return files[path];
    });
  }

  std::map<std::string, std::string> files;
  int reads = 0;
};

/// 128 cores in 16 groups. CPU n + 128 is the second thread of core n.
Sysfs large_server() {
  Sysfs sysfs{{{"online", "0-255\n"}, {"smt/active", "1\n"}}};
  for (int cpu = 0; cpu < 256; ++cpu) {
    const int core = cpu % 128, first = core / 8 * 8;
    sysfs.describe(cpu, format_text("{},{}", core, core + 128), 3,
                   format_text("{}-{},{}-{}", first, first + 7, first + 128, first + 135));
  }
  return sysfs;
}

TEST(Topology, OfALargeServerTakesOneReadForEachCoreAndCache) {
  Sysfs sysfs = large_server();
  const Topology topology(sysfs.layout(), cpu_range(0, 256));
  EXPECT_EQ(topology.cpus(), 256);
  EXPECT_EQ(cores_by_group(topology), Counts(16, 8));
  EXPECT_EQ(topology.group_of_cpu(128 + 17).first_core, 16);
  EXPECT_EQ(sysfs.reads, 2 + 128 + 16);
}

TEST(Topology, HasOnlyTheCoresInTheMask) {
  const Topology topology(large_server().layout(), {6, 7, 8, 134, 135, 137, 255});
  EXPECT_EQ(cores_by_group(topology), (Counts{2, 2, 1}));
  EXPECT_EQ(topology.groups()[1].cpus, (os::CpuList{8, 137}));
  for (const int foreign : {-1, 20, 4000}) EXPECT_EQ(topology.group_of_cpu(foreign).first_core, 0);
}

TEST(Topology, CountsCoresOfTwoKinds) {
  Sysfs sysfs{{{"online", "0-19\n"}}};
  for (int cpu = 0; cpu < 20; ++cpu)
    sysfs.describe(cpu, cpu < 12 ? format_text("{}-{}", cpu & ~1, cpu | 1) : format_text("{}", cpu), 3,
                   "0-19");
  EXPECT_EQ(cores_by_group({sysfs.layout(), cpu_range(0, 20)}), Counts{6 + 8});
}

TEST(Topology, GroupsByTheSecondLevelOnlyIfCoresShareIt) {
  Sysfs phone{{{"online", "0-7\n"}, {"smt/active", "0\n"}}}, server = phone;
  for (int cpu = 0; cpu < 8; ++cpu) {
    phone.describe(cpu, format_text("{}", cpu), 2, cpu < 4 ? "0-3" : "4-7");
    server.describe(cpu, format_text("{}", cpu), 2, format_text("{}", cpu));
  }
  EXPECT_EQ(cores_by_group({phone.layout(), cpu_range(0, 8)}), (Counts{4, 4}));
  EXPECT_EQ(cores_by_group({server.layout(), cpu_range(0, 8)}), Counts{8});
  EXPECT_EQ(server.reads, 4);
}

TEST(Topology, TakesEachCpuForACoreIfTheSystemIsSilentOrGarbled) {
  for (const char* online : {"", "none\n", "3-\n", "0-99999999\n", "4,2\n", "-1\n"}) {
    Sysfs sysfs = large_server();
    sysfs.files["online"] = online;
    EXPECT_EQ(cores_by_group({sysfs.layout(), {0, 1, 4, 5}}), Counts{4}) << online;
  }
}

TEST(Topology, OfMacs) {
  const auto groups = [](std::map<std::string, int> sysctl, int cpus) {
    const auto ask = [&](const std::string& name) { return sysctl[name]; };
    return cores_by_group({os::apple_cpu_layout(ask), cpu_range(0, cpus)});
  };
  EXPECT_EQ(groups({{"hw.logicalcpu", 16}, {"hw.physicalcpu", 8}}, 16), Counts{8});
  EXPECT_EQ(groups({{"hw.nperflevels", 2},
                    {"hw.perflevel0.logicalcpu", 12},
                    {"hw.perflevel0.physicalcpu", 12},
                    {"hw.perflevel0.cpusperl2", 6},
                    {"hw.perflevel1.logicalcpu", 4},
                    {"hw.perflevel1.physicalcpu", 4},
                    {"hw.perflevel1.cpusperl2", 4}},
                   16),
            (Counts{6, 6, 4}));
  EXPECT_EQ(groups({}, 4), Counts{4});
}

TEST(Topology, OfWindowsProcessorGroupsHasGapsInItsNumbers) {
  // 96 CPUs in two processor groups, whose one cache is reported for the first.
  os::CpuList allowed = cpu_range(0, 48);
  for (const int cpu : cpu_range(64, 112)) allowed.push_back(cpu);
  os::CpuLayout layout{.caches = {cpu_range(0, 48)}};
  for (size_t i = 0; i < allowed.size(); i += 2) layout.cores.push_back({allowed[i], allowed[i + 1]});
  const Topology topology(layout, allowed);
  EXPECT_EQ(cores_by_group(topology), (Counts{24, 24}));
  EXPECT_EQ(topology.groups()[1].cpus, cpu_range(64, 112));
}

TEST(ThreadCount, IsThePhysicalCoresWithinTheQuota) {
  const Topology topology(large_server().layout(), cpu_range(0, 256));
  EXPECT_EQ(default_threads(topology, std::nullopt), 128);
  EXPECT_EQ(default_threads(topology, 200), 128);
  EXPECT_EQ(default_threads(topology, 2.5), 2);
  EXPECT_EQ(default_threads(topology, 0.5), 1);
  EXPECT_EQ(most_threads(plain_machine(768, 8)), 768);
}

}  // namespace
}  // namespace lissom
