#include "base/threads/worker.h"

#include <chrono>

#include "base/os/scheduling.h"

namespace lissom {
namespace {

// Waking a sleeper takes tens of microseconds, longer than many steps, so workers spin between the loops
// of a run. After the run they spin just long enough to catch a caller who comes straight back.
constexpr auto spin_during_run = std::chrono::milliseconds(2);
constexpr auto spin_after_run = std::chrono::microseconds(100);

void relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

/// Writes only if the value changes, which leaves the cache line in its readers' caches.
template <class T>
void update(std::atomic<T>& variable, T value) {
  if (variable.load(std::memory_order_relaxed) != value) variable.store(value, std::memory_order_relaxed);
}

uintptr_t mail_of(const Worker::Offer& offer) { return reinterpret_cast<uintptr_t>(&offer); }

}  // namespace

Worker::Worker(const Topology& topology, const std::atomic<int>* busy_periods)
    : topology_(topology), busy_periods_(busy_periods), thread_([this] { serve(); }) {}

Worker::~Worker() {
  dismissed_.store(true);
  wake();
  thread_.join();
}

bool Worker::offer(const Offer& offer, int waker_cpu, const Topology::CacheGroup* home) {
  uintptr_t idle = 0;
  if (!mailbox_.compare_exchange_strong(idle, mail_of(offer))) return false;
  update(waker_cpu_, waker_cpu);
  update(home_, home);
  if (asleep_.load()) wake();
  return true;
}

void Worker::withdraw(const Offer& offer) {
  uintptr_t offered = mail_of(offer);
  if (mailbox_.load(std::memory_order_relaxed) == offered) mailbox_.compare_exchange_strong(offered, 0);
}

void Worker::await(const Offer& offer) const {
  // A worker that takes this long may have lost its CPU, perhaps to this very thread.
  int spins_left = busy_periods_ ? 4096 : 0;
  while (mailbox_.load(std::memory_order_acquire) == mail_of(offer) + accepted) {
    if (spins_left > 0) {
      --spins_left;
      relax();
    } else {
      std::this_thread::yield();
    }
  }
}

void Worker::serve() {
  while (!dismissed_.load(std::memory_order_relaxed)) {
    if (!spin_for_offer()) sleep();
    uintptr_t offered = mailbox_.load();
    __builtin_prefetch(reinterpret_cast<const void*>(offered));  // while the mailbox's line is taken over
    take_place();
    if (!offered || !mailbox_.compare_exchange_strong(offered, offered + accepted)) continue;
    const Offer& offer = *reinterpret_cast<const Offer*>(offered);
    offer.run(offer);
    mailbox_.store(0, std::memory_order_release);
  }
}

bool Worker::spin_for_offer() const {
  using Clock = std::chrono::steady_clock;
  if (!busy_periods_) return false;
  const Clock::time_point start = Clock::now();
  Clock::time_point last_busy = start;
  for (int spins = 1; !has_offer(); ++spins) {
    relax();
    if (spins % 64 != 0) continue;
    const Clock::time_point now = Clock::now();
    if (busy_periods_->load(std::memory_order_relaxed) > 0) last_busy = now;
    if (now - start > spin_during_run || now - last_busy > spin_after_run) return false;
  }
  return true;
}

void Worker::sleep() {
  std::unique_lock lock(mutex_);
  asleep_.store(true);
  // Any wake-up ends the sleep, even if its offer is gone: more loops are likely to follow.
  if (!has_offer() && !dismissed_.load()) alarm_.wait(lock);
  asleep_.store(false);
  may_have_strayed_ = true;
}

void Worker::wake() {
  {
    const std::lock_guard lock(mutex_);
  }
  alarm_.notify_one();
  // If the worker was woken on this CPU, it must run before it can move.
  std::this_thread::yield();
}

/// Linux often wakes a thread on its waker's CPU, and can leave both there while other CPUs idle. A worker
/// goes home only after a sleep, so that it does not fight a scheduler that has moved it for a reason.
void Worker::take_place() {
  const int cpu = os::current_cpu();
  if (cpu < 0 || !busy_periods_) return;
  const Topology::CacheGroup* const home = home_.load(std::memory_order_relaxed);
  if (home && may_have_strayed_) {
    may_have_strayed_ = false;
    if (&topology_.group_of_cpu(cpu) != home) return os::move_to_cpus(home->cpus);
  }
  if (cpu == waker_cpu_.load(std::memory_order_relaxed)) os::move_off_cpu(cpu);
}

}  // namespace lissom
