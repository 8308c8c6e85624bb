#include "base/threads/polling.h"

#include <gtest/gtest.h>

#include <chrono>
#include <thread>

namespace lissom {
namespace {

TEST(Polling, AsksAtTheFirstCallAfterALongTask) {
  const Polling polling([] { return true; });
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_TRUE(Polling::poll());
}

}  // namespace
}  // namespace lissom
