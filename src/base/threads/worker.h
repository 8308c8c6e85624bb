// One thread of a pool: how it is handed work, and how it waits for more.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "base/threads/thread_tree.h"
#include "base/threads/topology.h"

namespace lissom {

class Worker {
 public:
  /// What a worker is asked to do: `run(*this)`. It must live until it is withdrawn or awaited.
  struct Offer {
    void (*run)(const Offer&) noexcept;
    void* job;
    ThreadRange threads;
  };

  /// The worker spins for longer while `busy_periods` is positive. If that is null, it never spins.
  Worker(const Topology& topology, const std::atomic<int>* busy_periods);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Fails if the worker has another offer. The worker keeps off `waker_cpu`. If it has slept, it also moves
  /// into `home`, unless that is null.
  bool offer(const Offer& offer, int waker_cpu, const Topology::CacheGroup* home);
  /// Takes an offer back, unless the worker has accepted it.
  void withdraw(const Offer& offer);
  /// After withdraw(): returns once the worker no longer uses the offer.
  void await(const Offer& offer) const;

 private:
  static constexpr uintptr_t accepted = 1;

  bool has_offer() const { return mailbox_.load() != 0; }
  void serve();
  bool spin_for_offer() const;
  void sleep();
  void wake();
  void take_place();

  alignas(64) std::atomic<uintptr_t> mailbox_{0};  // 0, or an Offer's address, plus `accepted` while it runs
  alignas(64) std::atomic<bool> asleep_{false};    // this line rarely changes, so both sides keep it cached
  std::atomic<bool> dismissed_{false};
  std::atomic<int> waker_cpu_{-1};
  std::atomic<const Topology::CacheGroup*> home_{nullptr};
  bool may_have_strayed_ = true;
  const Topology& topology_;
  const std::atomic<int>* busy_periods_;
  std::mutex mutex_;
  std::condition_variable alarm_;
  std::thread thread_;
};

}  // namespace lissom
