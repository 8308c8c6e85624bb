#include "base/threads/mutex.h"

#include <atomic>
#include <cstdint>
#include <thread>

#include "base/os/os.h"

namespace lissom {
namespace {

constexpr uint32_t one_fork = 1 << 20;

/// The threads that hold or await a Mutex, plus `one_fork` for each fork under way.
std::atomic<uint32_t> gate{0};
thread_local int mutexes_held = 0;

void close_gate() {
  gate += one_fork;
  while (gate % one_fork != 0) std::this_thread::yield();
}

void pass_gate() {
  while (gate.fetch_add(1) >= one_fork) {
    --gate;
    while (gate >= one_fork) std::this_thread::yield();
  }
}

[[maybe_unused]] const bool forks_wait =
    (os::on_fork(close_gate, [] { gate -= one_fork; }, [] { gate = 0; }), true);

}  // namespace

void Mutex::lock() {
  if (mutexes_held++ == 0) pass_gate();
  mutex_.lock();
}

void Mutex::unlock() {
  mutex_.unlock();
  if (--mutexes_held == 0) --gate;
}

}  // namespace lissom
