#pragma once

#include <thread>

#include "base/threads/thread_pool.h"

namespace lissom {

/// A new thread's first runs wake the workers at once, whatever the tests before it did.
inline void as_new_caller(ThreadPool* pool, FunctionRef<void()> run) {
  std::thread([&] {
    const BusyPeriod busy(pool);
    run();
  }).join();
}

}  // namespace lissom
