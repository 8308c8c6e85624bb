#include "base/threads/thread_pool.h"

#if defined(__linux__)
#include <sched.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <new>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/os/os.h"
#include "base/threads/float_mode.h"
#include "base/threads/mutex.h"

namespace lissom {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a sleeper takes tens of microseconds, longer than many steps, so workers spin between the loops
// of a run. After the run they spin just long enough to catch a caller who comes straight back.
constexpr auto spin_during_run = std::chrono::milliseconds(2);
constexpr auto spin_after_run = std::chrono::microseconds(100);

thread_local constinit ThreadPool* current_pool = nullptr;

void relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

/// The calling thread's CPU, or -1 if the system does not tell.
int current_cpu() {
#if defined(__linux__)
  return sched_getcpu();
#else
  return -1;
#endif
}

/// Moves the calling thread off a CPU if it is there and may run on another. It is not pinned afterwards.
/// Linux often wakes a thread on its waker's CPU, and can leave both there while other CPUs idle.
void leave_cpu([[maybe_unused]] int cpu) {
#if defined(__linux__)
  cpu_set_t allowed;
  if (cpu < 0 || current_cpu() != cpu || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
#endif
}

/// One call of parallel_for. It lives on the caller's stack.
class Loop {
 public:
  Loop(int threads, int64_t count, Task task) : threads_(threads), task_(task) {
    for (int i = 0; i < threads; ++i) {
      auto* share = new (shares_[i]) Share;
      share->next.store(count / threads * i + std::min<int64_t>(i, count % threads),
                        std::memory_order_relaxed);
      share->end = count / threads * (i + 1) + std::min<int64_t>(i + 1, count % threads);
    }
  }

  void work(int worker) noexcept {
    const FloatMode::Scope as_caller(mode_);
    try {
      for (int i = 0; i < threads_; ++i) {
        Share& share = *std::launder(reinterpret_cast<Share*>(shares_[(worker + i) % threads_]));
        while (share.next.load(std::memory_order_relaxed) < share.end &&
               !failed_.load(std::memory_order_relaxed)) {
          const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
          if (index < share.end) task_(index, worker);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  int join() { return joined_.fetch_add(1, std::memory_order_relaxed); }
  /// A worker's last access to the loop.
  void leave() { left_.fetch_add(1, std::memory_order_release); }

  void finish(int helpers) {
    for (int spins = 0; left_.load(std::memory_order_acquire) != helpers; ++spins) {
      // A helper that takes this long may have lost its core, perhaps to this very thread.
      spins < 4096 ? relax() : std::this_thread::yield();
    }
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  int threads_;
  Task task_;
  FloatMode mode_ = FloatMode::current();
  std::atomic<int> joined_{1};
  std::atomic<int> left_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  alignas(64) std::byte shares_[max_threads][64];  // a cache line each, set up only if used
};

class Worker {
 public:
  Worker(ThreadPool* pool, const std::atomic<int>& busy_periods)
      : busy_periods_(busy_periods), thread_([this, pool] {
          current_pool = pool;
          serve();
        }) {}

  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    dismissed_.store(true);
    wake();
    thread_.join();
  }

  /// Fails if the worker has another loop.
  bool offer(Loop* loop) {
    void* idle = nullptr;
    if (!mailbox_.compare_exchange_strong(idle, loop)) return false;
    caller_cpu_.store(current_cpu(), std::memory_order_relaxed);
    if (asleep_.load()) wake();
    return true;
  }

  /// Takes back an offer. Fails if the worker has accepted it.
  bool withdraw(Loop* loop) {
    void* offered = loop;
    return mailbox_.load(std::memory_order_relaxed) == loop &&
           mailbox_.compare_exchange_strong(offered, nullptr);
  }

 private:
  bool wanted() const { return mailbox_.load() != nullptr; }

  void wake() {
    {
      const std::lock_guard lock(mutex_);
    }
    alarm_.notify_one();
    // If the worker was woken on this CPU, it must run before it can move.
    std::this_thread::yield();
  }

  void wait() {
    const Clock::time_point start = Clock::now();
    Clock::time_point last_busy = start;
    for (int spins = 1; !wanted(); ++spins) {
      relax();
      if (spins % 64 != 0) continue;
      const Clock::time_point now = Clock::now();
      if (busy_periods_.load(std::memory_order_relaxed) > 0) last_busy = now;
      if (now - start > spin_during_run || now - last_busy > spin_after_run) {
        std::unique_lock lock(mutex_);
        asleep_.store(true);
        // Any wake-up ends the sleep, even if its offer is gone: more loops are likely to follow.
        if (!wanted() && !dismissed_.load()) alarm_.wait(lock);
        asleep_.store(false);
        return;
      }
    }
  }

  void serve() {
    while (!dismissed_.load(std::memory_order_relaxed)) {
      wait();
      leave_cpu(caller_cpu_.load(std::memory_order_relaxed));
      void* offered = mailbox_.load();
      if (!offered || !mailbox_.compare_exchange_strong(offered, this)) continue;
      auto* loop = static_cast<Loop*>(offered);
      loop->work(loop->join());
      mailbox_.store(nullptr, std::memory_order_release);
      loop->leave();
    }
  }

  alignas(64) std::atomic<void*> mailbox_{nullptr};  // null, an offered Loop, or `this` while working
  std::atomic<bool> asleep_{false};
  std::atomic<bool> dismissed_{false};
  std::atomic<int> caller_cpu_{-1};
  const std::atomic<int>& busy_periods_;
  std::mutex mutex_;
  std::condition_variable alarm_;
  std::thread thread_;
};

/// Waking the workers for a short run that comes after a pause costs more CPU time than the run itself. So
/// such a run starts alone. If it turns out long, the next ones do not wait, and it is tried ever more
/// rarely.
class Pace {
 public:
  void begin_run() {
    const Clock::time_point now = Clock::now();
    starts_alone_ = now - last_end_ > pause && eager_runs_-- <= 0;
    alone_until_ = now + short_run;
  }

  bool is_alone() const { return starts_alone_ && Clock::now() < alone_until_; }

  void end_run() {
    last_end_ = Clock::now();
    if (!std::exchange(starts_alone_, false)) return;
    penalty_ = last_end_ < alone_until_ ? 0 : std::clamp(8 * penalty_, 4, 4096);
    eager_runs_ = penalty_;
  }

 private:
  static constexpr auto pause = std::chrono::milliseconds(5), short_run = std::chrono::milliseconds(2);

  Clock::time_point last_end_, alone_until_;
  bool starts_alone_ = false;
  int eager_runs_ = 2;  // the first also bind
  int penalty_ = 0;
};

thread_local constinit Pace pace;

}  // namespace

class ThreadPool {
 public:
  static std::shared_ptr<ThreadPool> of_this_thread() {
    std::string scheduling = os::thread_scheduling();
    std::vector<ThreadPool*>& pools = registry().pools;
    const std::lock_guard lock(registry().mutex);
    for (ThreadPool* pool : pools) {
      if (pool->scheduling_ != scheduling) continue;
      if (std::shared_ptr<ThreadPool> alive = pool->self_.lock()) return alive;
    }
    pools.reserve(pools.size() + 1);
    auto pool = std::make_shared<ThreadPool>();
    pool->scheduling_ = std::move(scheduling);
    pool->self_ = pool;
    pools.push_back(pool.get());
    return pool;
  }

  ~ThreadPool() {
    if (const std::lock_guard lock(registry().mutex); true) std::erase(registry().pools, this);
    for (int i = 0; i < size_; ++i) delete workers_[i];
  }

  /// Returns how many workers there are.
  int grow(int wanted) {
    const int started = size_.load(std::memory_order_acquire);
    if (started >= wanted) return started;
    const std::lock_guard lock(registry().mutex);
    try {
      while (size_ < wanted) {
        workers_[size_] = new Worker(this, busy_periods);
        ++size_;
      }
    } catch (const std::exception&) {
      return size_;  // the system allows no more threads, so loops run on fewer
    }
    return size_;
  }

  void run(int threads, int64_t count, Task task) {
    const int available = grow(threads - 1);
    Loop loop(threads, count, task);
    Worker* offered[max_threads];
    int helpers = 0;
    for (int i = 0; i < available && helpers < threads - 1; ++i) {
      if (workers_[i]->offer(&loop)) offered[helpers++] = workers_[i];
    }
    loop.work(0);
    const auto accepted =
        std::count_if(offered, offered + helpers, [&](Worker* worker) { return !worker->withdraw(&loop); });
    loop.finish(static_cast<int>(accepted));
  }

  std::atomic<int> busy_periods{0};

 private:
  struct Registry {
    Mutex mutex;  // also for the pools' growth
    std::vector<ThreadPool*> pools;
  };

  /// Never destroyed, since other threads may be running sessions while the process exits.
  static Registry& registry() {
    static Registry* made = [] {
      // A forked child has none of the workers: its first loop starts others.
      os::on_fork(nullptr, nullptr, [] {
        for (ThreadPool* pool : registry().pools) {
          pool->size_ = 0;
          pool->busy_periods = pool == current_pool;
        }
      });
      os::stay_loaded();
      return new Registry;
    }();
    return *made;
  }

  std::string scheduling_;
  std::weak_ptr<ThreadPool> self_;
  std::atomic<int> size_{0};
  Worker* workers_[max_threads] = {};
};

std::shared_ptr<ThreadPool> thread_pool_for(int threads) {
  if (threads <= 1) return nullptr;
  std::shared_ptr<ThreadPool> pool = ThreadPool::of_this_thread();
  pool->grow(std::min(threads, max_threads) - 1);
  return pool;
}

void parallel_for(int threads, int64_t count, Task task) {
  threads = static_cast<int>(std::min<int64_t>({threads, count, max_threads}));
  ThreadPool* const pool = threads > 1 ? current_pool : nullptr;
  int64_t done = 0;
  while (done < count && (!pool || pace.is_alone())) task(done++, 0);
  if (done >= count) return;
  const auto rest = [&](int64_t index, int worker) { task(done + index, worker); };
  pool->run(threads, count - done, done == 0 ? task : Task(rest));
}

BusyPeriod::BusyPeriod(ThreadPool* pool) : outer_(std::exchange(current_pool, pool)) {
  if (!pool) return;
  pace.begin_run();
  pool->busy_periods.fetch_add(1, std::memory_order_relaxed);
}

BusyPeriod::~BusyPeriod() {
  ThreadPool* const pool = std::exchange(current_pool, outer_);
  if (!pool) return;
  pace.end_run();
  pool->busy_periods.fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace lissom
