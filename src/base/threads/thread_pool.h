// Thread pools, and parallel loops on them.
#pragma once

#include <cstdint>
#include <memory>

#include "base/function.h"

namespace lissom {

/// The body of a parallel loop. Tasks that run at the same time have different workers, which are
/// numbered from 0 and below the loop's thread count.
using Task = FunctionRef<void(int64_t index, int worker)>;

class ThreadPool;
class Topology;

/// A pool with workers for loops of `threads`, or null for one thread. The workers have the CPUs and the
/// priority of the caller, and not of whoever first runs a loop. Callers that are alike in those share a
/// pool, so most processes have one. Its workers end when its last holder lets go.
std::shared_ptr<ThreadPool> thread_pool_for(int threads);
/// A pool that nobody shares, which takes the machine to be as described.
std::shared_ptr<ThreadPool> thread_pool_for(int threads, const Topology& topology);

/// Runs tasks 0 to count - 1 on the caller and on up to threads - 1 idle workers of the BusyPeriod's pool,
/// and rethrows the first exception. Each thread starts on its own contiguous share and then helps the
/// others, so loops that split data alike find it in the same cache. Any number of threads may call this at
/// once. All tasks compute in the caller's FloatMode.
void parallel_for(int threads, int64_t count, Task task);

/// While one of these lives, the thread's loops use a pool, whose idle workers wait longer for the next
/// loop before they sleep. Any other loop runs on its caller alone.
class BusyPeriod {
 public:
  /// Null stands for no workers.
  explicit BusyPeriod(ThreadPool* pool);
  ~BusyPeriod();
  BusyPeriod(const BusyPeriod&) = delete;
  BusyPeriod& operator=(const BusyPeriod&) = delete;

 private:
  ThreadPool* outer_;
};

/// While one of these lives, it times the thread's outermost loops that ask for several threads.
class LoopRecorder {
 public:
  LoopRecorder();
  ~LoopRecorder();
  LoopRecorder(const LoopRecorder&) = delete;
  LoopRecorder& operator=(const LoopRecorder&) = delete;

  /// In all those loops together.
  double seconds() const { return seconds_; }
  /// Of the loop that took longest, or 1 if there was none.
  int64_t tasks() const { return tasks_; }

 private:
  friend void parallel_for(int threads, int64_t count, Task task);

  LoopRecorder* outer_;
  double seconds_ = 0;
  double longest_seconds_ = -1;
  int64_t tasks_ = 1;
};

}  // namespace lissom
