#if !defined(_WIN32)

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#if defined(__APPLE__)
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <string>
#include <thread>

#include "base/os/os.h"
#include "base/os/scheduling.h"
#include "base/text.h"

namespace lissom::os {
namespace {

CpuList all_cpus() {
  CpuList cpus(std::max(std::thread::hardware_concurrency(), 1u));
  for (size_t i = 0; i < cpus.size(); ++i) cpus[i] = static_cast<int>(i);
  return cpus;
}

}  // namespace

#if defined(__linux__)

namespace {

/// An affinity mask with room for the most CPUs that Linux supports, which a cpu_set_t lacks.
class CpuMask {
 public:
  static constexpr int capacity = 8192;

  /// Empty if the system refuses.
  static CpuMask of_this_thread() {
    CpuMask mask;
    sched_getaffinity(0, sizeof mask.sets_, mask.sets_);
    return mask;
  }

  bool has(int cpu) const { return CPU_ISSET_S(cpu, sizeof sets_, sets_); }
  void add(int cpu) { CPU_SET_S(cpu, sizeof sets_, sets_); }
  void remove(int cpu) { CPU_CLR_S(cpu, sizeof sets_, sets_); }
  int count() const { return CPU_COUNT_S(sizeof sets_, sets_); }
  /// Returns once the calling thread is on one of the CPUs. Fails if there is none.
  bool apply() const { return sched_setaffinity(0, sizeof sets_, sets_) == 0; }

 private:
  cpu_set_t sets_[capacity / 8 / sizeof(cpu_set_t)] = {};
};

}  // namespace

CpuLayout cpu_layout() {
  return linux_cpu_layout(
      [](const std::string& path) { return read_system_file("/sys/devices/system/cpu/" + path); });
}

CpuList allowed_cpus() {
  const CpuMask mask = CpuMask::of_this_thread();
  CpuList cpus;
  for (int cpu = 0, left = mask.count(); left > 0; ++cpu) {
    if (!mask.has(cpu)) continue;
    cpus.push_back(cpu);
    --left;
  }
  return cpus.empty() ? all_cpus() : cpus;
}

int current_cpu() { return sched_getcpu(); }

void move_off_cpu(int cpu) {
  const CpuMask allowed = CpuMask::of_this_thread();
  CpuMask others = allowed;
  others.remove(cpu);
  if (others.apply()) allowed.apply();
}

void move_to_cpus(const CpuList& cpus) {
  const CpuMask allowed = CpuMask::of_this_thread();
  CpuMask wanted;
  for (const int cpu : cpus) {
    if (allowed.has(cpu)) wanted.add(cpu);
  }
  if (wanted.apply()) allowed.apply();
}

std::string thread_scheduling() {
  sched_param real_time{};
  sched_getparam(0, &real_time);
  std::string text =
      format_text("{} {} {} ", sched_getscheduler(0), real_time.sched_priority, getpriority(PRIO_PROCESS, 0));
  const CpuList cpus = allowed_cpus();
  return text.append(reinterpret_cast<const char*>(cpus.data()), cpus.size() * sizeof(int));
}

#else

CpuLayout cpu_layout() {
#if defined(__APPLE__)
  return apple_cpu_layout([](const std::string& name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name.c_str(), &value, &size, nullptr, 0) == 0 ? value : 0;
  });
#else
  return {};
#endif
}

CpuList allowed_cpus() { return all_cpus(); }
int current_cpu() { return -1; }
void move_off_cpu(int) {}
void move_to_cpus(const CpuList&) {}

std::string thread_scheduling() {
  int policy = 0;
  sched_param parameters{};
  pthread_getschedparam(pthread_self(), &policy, &parameters);
  return format_text("{} {}", policy, parameters.sched_priority);
}

#endif

}  // namespace lissom::os

#endif
