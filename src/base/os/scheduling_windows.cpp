#if defined(_WIN32)

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "base/os/os.h"
#include "base/os/scheduling.h"

namespace lissom::os {
namespace {

using ProcessorRecord = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;

constexpr int cpus_per_group = 64;

void append_cpus(CpuList& cpus, int group, KAFFINITY mask) {
  for (int cpu = group * cpus_per_group; mask != 0; ++cpu, mask >>= 1) {
    if (mask & 1) cpus.push_back(cpu);
  }
}

void for_each_record(LOGICAL_PROCESSOR_RELATIONSHIP kind, FunctionRef<void(const ProcessorRecord&)> visit) {
  DWORD size = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &size);
  std::vector<std::byte> records(size);
  if (!GetLogicalProcessorInformationEx(kind, reinterpret_cast<ProcessorRecord*>(records.data()), &size))
    return;
  for (DWORD offset = 0; offset < size;) {
    const auto& record = *reinterpret_cast<const ProcessorRecord*>(records.data() + offset);
    visit(record);
    offset += record.Size;
  }
}

/// The mask of each processor group, cut to what the process may use.
std::vector<KAFFINITY> allowed_masks() {
  std::vector<KAFFINITY> masks;
  for_each_record(RelationGroup, [&](const ProcessorRecord& record) {
    const PROCESSOR_GROUP_INFO* const groups = record.Group.GroupInfo;
    for (int i = 0; i < record.Group.ActiveGroupCount; ++i) masks.push_back(groups[i].ActiveProcessorMask);
  });
  // A process can only be restricted within one group. If it is not, its threads may enter every group.
  DWORD_PTR own = 0, whole = 0;
  GROUP_AFFINITY thread{};
  if (GetProcessAffinityMask(GetCurrentProcess(), &own, &whole) && own != whole &&
      GetThreadGroupAffinity(GetCurrentThread(), &thread)) {
    masks.assign(thread.Group + 1, 0);
    masks.back() = own;
  }
  return masks;
}

}  // namespace

CpuLayout cpu_layout() {
  CpuLayout layout;
  for_each_record(RelationProcessorCore, [&](const ProcessorRecord& record) {
    const GROUP_AFFINITY& core = record.Processor.GroupMask[0];
    append_cpus(layout.cores.emplace_back(), core.Group, core.Mask);
  });
  // A cache that spans processor groups counts for its first. Topology gives the others a group each.
  int last_level = 0;
  for_each_record(RelationCache, [&](const ProcessorRecord& record) {
    const CACHE_RELATIONSHIP& cache = record.Cache;
    if (cache.Type != CacheUnified || cache.Level < last_level) return;
    if (std::exchange(last_level, cache.Level) < cache.Level) layout.caches.clear();
    append_cpus(layout.caches.emplace_back(), cache.GroupMask.Group, cache.GroupMask.Mask);
  });
  return layout;
}

CpuList allowed_cpus() {
  CpuList cpus;
  int group = 0;
  for (const KAFFINITY mask : allowed_masks()) append_cpus(cpus, group++, mask);
  return cpus.empty() ? CpuList{0} : cpus;
}

int current_cpu() {
  PROCESSOR_NUMBER cpu{};
  GetCurrentProcessorNumberEx(&cpu);
  return cpu.Group * cpus_per_group + cpu.Number;
}

void move_off_cpu(int) {}  // Windows wakes a thread on an idle CPU if there is one

void move_to_cpus(const CpuList& cpus) {
  // Before Windows 11, a thread stays in its process's processor group unless it is given another. Within
  // that group it is left to the scheduler.
  const int group = cpus.front() / cpus_per_group;
  if (group == current_cpu() / cpus_per_group) return;
  GROUP_AFFINITY affinity{.Group = static_cast<WORD>(group)};
  affinity.Mask = ~KAFFINITY{0} >> (8 * sizeof(KAFFINITY) - GetActiveProcessorCount(affinity.Group));
  SetThreadGroupAffinity(GetCurrentThread(), &affinity, nullptr);
}

std::string thread_scheduling() { return {}; }  // a new thread takes both from the process

}  // namespace lissom::os

#endif
