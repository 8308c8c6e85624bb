#include "base/threads/float_mode.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "base/new_caller.h"
#include "base/threads/thread_pool.h"

namespace lissom {
namespace {

bool flushes() {
  const volatile float subnormal = 1e-40f;
  const volatile float product = subnormal * 1e10f;
  return product == 0;
}

/// On how many of two threads that run a loop together.
int flushing_threads() {
  std::atomic<int> arrived = 0, flushing = 0;
  parallel_for(2, 2, [&](int64_t, int) {
    flushing += flushes();
    for (++arrived; arrived < 2;) std::this_thread::yield();
  });
  return flushing;
}

TEST(FloatMode, WorkersComputeAsTheirCallerDoes) {
  const std::shared_ptr<ThreadPool> pool = thread_pool_for(2);
  as_new_caller(pool.get(), [] {
    for (int round = 0; round < 2; ++round) {
      {
        const FloatMode::Scope scope(FloatMode().flushing_subnormals());
        EXPECT_EQ(flushing_threads(), 2 * flushes());
      }
      EXPECT_FALSE(flushes());
      EXPECT_EQ(flushing_threads(), 0);
    }
  });
}

}  // namespace
}  // namespace lissom
