#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <numeric>
#include <vector>

#include "base/check.h"
#include "base/memory/allocation.h"
#include "base/threads/thread_count.h"
#include "base/threads/thread_pool.h"
#include "kernels/simd/peak.h"
#include "lissom/insight.h"

namespace lissom {
namespace {

/// The time of some work: the sum of each piece's best over many trials. Pieces are short, so that other
/// programs leave some trials alone.
double best_seconds(int threads, size_t pieces, FunctionRef<void(int64_t share, size_t piece)> work) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(15);
  std::vector<Clock::duration> best(pieces, Clock::duration::max());
  for (int trial = 0; trial < 4 || Clock::now() < end; ++trial) {
    for (size_t piece = 0; piece < pieces; ++piece) {
      const Clock::time_point start = Clock::now();
      parallel_for(threads, threads, [&](int64_t share, int) { work(share, piece); });
      best[piece] = std::min(best[piece], Clock::now() - start);
    }
  }
  return std::chrono::duration<double>(std::accumulate(best.begin(), best.end(), Clock::duration())).count();
}

int usable_threads(int threads) {
  check(threads > 0, "a measurement needs a thread");
  return granted_threads(threads);
}

}  // namespace

double measure_peak_flops(int threads) {
  threads = usable_threads(threads);
  const std::shared_ptr<ThreadPool> pool = thread_pool_for(threads);
  const BusyPeriod busy(pool.get());
  const auto multiply_add = kernels<PeakKernels>().multiply_add;
  std::atomic<int64_t> operations = 0;  // of one thread
  const double seconds = best_seconds(threads, 1, [&](int64_t, size_t) {
    float value = 0.5f;
    operations = multiply_add(100'000, &value);
  });
  return static_cast<double>(operations * threads) / seconds;
}

double measure_bandwidth(int threads, size_t bytes) {
  threads = usable_threads(threads);
  const std::shared_ptr<ThreadPool> pool = thread_pool_for(threads);
  const BusyPeriod busy(pool.get());
  // In floats. Each thread reads its own share, a piece at a time; a small one many times over.
  constexpr size_t grain = 256, per_trial = 2 << 20;
  const size_t wanted = bytes / sizeof(float) / threads;
  const size_t pieces = std::max<size_t>(wanted / per_trial, 1);
  const size_t length = std::max<size_t>(wanted / pieces / grain, 1) * grain, share_length = pieces * length;
  const size_t passes = std::max<size_t>(per_trial / length, 1);

  const std::shared_ptr<void> block = allocate_pages(threads * share_length * sizeof(float));
  auto* start = static_cast<float*>(block.get());
  // Pages that were never written would all be one.
  parallel_for(threads, threads, [&](int64_t share, int) {
    std::memset(start + share * share_length, 1, share_length * sizeof(float));
  });
  const auto read = kernels<PeakKernels>().read;
  const double seconds = best_seconds(threads, pieces, [&](int64_t share, size_t piece) {
    float result = 0;
    for (size_t pass = 0; pass < passes; ++pass)
      read(start + share * share_length + piece * length, static_cast<int64_t>(length), &result);
  });
  return static_cast<double>(threads * share_length * sizeof(float)) * static_cast<double>(passes) / seconds;
}

}  // namespace lissom
