// The process's one thread pool.
#pragma once

#include <cstdint>

#include "base/function.h"

namespace lissom {

inline constexpr int max_threads = 64;

/// The body of a parallel loop. Tasks that run at the same time have different workers, which are
/// numbered from 0 and below the loop's thread count.
using Task = FunctionRef<void(int64_t index, int worker)>;

/// Runs tasks 0 to count - 1 on the caller and on up to threads - 1 idle workers, and rethrows the
/// first exception. Each thread starts on its own contiguous share and then helps the others, so loops
/// that split data alike find it in the same cache. Any number of threads may call this at once.
/// All tasks compute in the caller's FloatMode.
void parallel_for(int threads, int64_t count, Task task);

/// While one of these lives, idle workers wait longer for the next loop before they sleep.
class BusyPeriod {
 public:
  BusyPeriod();
  ~BusyPeriod();
  BusyPeriod(const BusyPeriod&) = delete;
  BusyPeriod& operator=(const BusyPeriod&) = delete;
};

}  // namespace lissom
