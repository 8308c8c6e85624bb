#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>

#include "base/check.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "kernels/peak.h"
#include "lissom/insight.h"

namespace lissom {
namespace {

/// The shortest of many short trials, some of which other programs will have left alone.
double best_seconds(int threads, FunctionRef<void(int64_t share)> work) {
  using Clock = std::chrono::steady_clock;
  const BusyPeriod busy;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(15);
  Clock::duration best = Clock::duration::max();
  for (int trial = 0; trial < 4 || Clock::now() < end; ++trial) {
    const Clock::time_point start = Clock::now();
    parallel_for(threads, threads, [&](int64_t share, int) { work(share); });
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count();
}

int usable_threads(int threads) {
  check(threads > 0, "a measurement needs a thread");
  return std::min(threads, max_threads);
}

}  // namespace

double measure_peak_flops(int threads) {
  threads = usable_threads(threads);
  const auto multiply_add = kernels<PeakKernels>().multiply_add;
  std::atomic<int64_t> operations = 0;  // of one thread
  const double seconds = best_seconds(threads, [&](int64_t) {
    float value = 0.5f;
    operations = multiply_add(100'000, &value);
  });
  return static_cast<double>(operations * threads) / seconds;
}

double measure_bandwidth(int threads, size_t bytes) {
  threads = usable_threads(threads);
  constexpr size_t grain = 1024, least_per_trial = 16 << 20;
  const size_t share_bytes = std::max<size_t>(bytes / threads / grain, 1) * grain;
  const size_t passes = std::max<size_t>(least_per_trial / share_bytes, 1);
  const std::shared_ptr<void> block = allocate_pages(share_bytes * threads);
  const auto start_of = [&](int64_t share) {
    return static_cast<float*>(block.get()) + share * share_bytes / 4;
  };
  // Pages that were never written would all be one.
  parallel_for(threads, threads, [&](int64_t share, int) { std::memset(start_of(share), 1, share_bytes); });
  const auto read = kernels<PeakKernels>().read;
  const double seconds = best_seconds(threads, [&](int64_t share) {
    float result = 0;
    for (size_t pass = 0; pass < passes; ++pass)
      read(start_of(share), static_cast<int64_t>(share_bytes / 4), &result);
  });
  return static_cast<double>(share_bytes * threads) * static_cast<double>(passes) / seconds;
}

}  // namespace lissom
