#include "base/threads/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/os/os.h"
#include "base/os/scheduling.h"
#include "base/threads/mutex.h"
#include "base/threads/pace.h"
#include "base/threads/parallel_loop.h"
#include "base/threads/thread_count.h"
#include "base/threads/topology.h"
#include "base/threads/worker.h"

namespace lissom {
namespace {

/// What a thread's loops go by.
struct Caller {
  ThreadPool* pool = nullptr;
  LoopRecorder* recorder = nullptr;
  Pace pace;
};

thread_local constinit Caller caller;

}  // namespace

class ThreadPool {
 public:
  static std::shared_ptr<ThreadPool> of_this_thread() {
    std::string scheduling = os::thread_scheduling();
    const std::lock_guard lock(registry().mutex);
    for (ThreadPool* pool : registry().pools) {
      if (pool->scheduling_ != scheduling) continue;
      if (std::shared_ptr<ThreadPool> alive = pool->self_.lock()) return alive;
    }
    std::shared_ptr<ThreadPool> pool = make(Topology::of_this_thread());
    pool->scheduling_ = std::move(scheduling);
    pool->self_ = pool;
    return pool;
  }

  static std::shared_ptr<ThreadPool> unshared(const Topology& topology) {
    const std::lock_guard lock(registry().mutex);
    return make(topology);
  }

  explicit ThreadPool(Topology topology)
      : topology_(std::move(topology)), workers_(most_threads(topology_) - 1) {}

  ~ThreadPool() {
    if (const std::lock_guard lock(registry().mutex); true) std::erase(registry().pools, this);
    for (int i = 0; i < size_; ++i) delete workers_[i];
  }

  /// Returns how many workers there are.
  int grow(int wanted) {
    wanted = std::min(wanted, static_cast<int>(workers_.size()));
    const int started = size_.load(std::memory_order_acquire);
    if (started >= wanted) return started;
    const std::lock_guard lock(registry().mutex);
    try {
      while (size_ < wanted) {
        // A worker for which there is no CPU would spin on that of one with work to do.
        const bool has_cpu = size_ + 1 < topology_.cpus();
        workers_[size_] = new Worker(topology_, has_cpu ? &busy_periods : nullptr);
        ++size_;
      }
    } catch (const std::exception&) {
      return size_;  // the system allows no more threads, so loops run on fewer
    }
    return size_;
  }

  void run(int threads, int64_t count, Task task) {
    using Share = ParallelLoop::Share;
    const int workers = grow(threads - 1), cpu = os::current_cpu();
    threads = std::min(threads, workers + 1);
    void* const shares = __builtin_alloca_with_align(threads * sizeof(Share), 8 * alignof(Share));
    Job job{{{topology_, cpu}, threads, shares, count, task}, *this, workers, threads - 1};
    lead(job, {0, threads}, cpu);
    job.loop.rethrow();
  }

  std::atomic<int> busy_periods{0};

 private:
  /// A loop on this pool. It lives on the caller's stack.
  struct alignas(64) Job {
    ParallelLoop loop;
    ThreadPool& pool;
    int workers;
    std::atomic<int> next_spare;  // of the workers beyond those that the loop's threads stand for
  };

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
          pool->busy_periods = pool == caller.pool;
        }
      });
      os::stay_loaded();
      return new Registry;
    }();
    return *made;
  }

  /// The registry must be locked. Nothing may throw once the pool exists, since its destructor locks it too.
  static std::shared_ptr<ThreadPool> make(Topology topology) {
    std::vector<ThreadPool*>& pools = registry().pools;
    pools.reserve(pools.size() + 1);
    auto pool = std::make_shared<ThreadPool>(std::move(topology));
    pools.push_back(pool.get());
    return pool;
  }

  /// Works as the first thread of a range, after handing the upper part of each split to a worker, which does
  /// the same. So no thread wakes or awaits more than a few others, and only one wake-up enters each cache
  /// group. Returns when all threads of the range have left the loop.
  void lead(Job& job, ThreadRange range, int cpu) noexcept {
    alignas(64) Worker::Offer offers[ThreadTree::max_splits];
    Worker* helpers[ThreadTree::max_splits];
    int count = 0;
    while (range.size() > 1) {
      const int middle = job.loop.tree().split(range);
      // Where no worker is free for a thread, the next thread leads the rest, and its share is stolen.
      for (int first = middle; first < range.end; ++first) {
        offers[count] = {serve, &job, {first, range.end}};
        helpers[count] = recruit(job, offers[count], cpu);
        if (!helpers[count]) continue;
        ++count;
        break;
      }
      range.end = middle;
    }
    job.loop.work(range.begin);
    for (int i = 0; i < count; ++i) helpers[i]->withdraw(offers[i]);
    for (int i = 0; i < count; ++i) helpers[i]->await(offers[i]);
  }

  static void serve(const Worker::Offer& offer) noexcept {
    Job& job = *static_cast<Job*>(offer.job);
    __builtin_prefetch(&job.loop);
    caller.pool = &job.pool;  // for loops inside tasks
    job.pool.lead(job, offer.threads, os::current_cpu());
  }

  /// Thread t is worker t - 1 in every loop, so that it meets the same data again. If another loop has that
  /// worker, a spare one stands in. A loop asks each worker at most once.
  Worker* recruit(Job& job, const Worker::Offer& offer, int cpu) {
    const int thread = offer.threads.begin;
    // A pool that leaves most of the machine to others cannot know which groups are free. The system does.
    const bool fills_machine = topology_.groups().size() > 1 && 2 * (job.workers + 1) > topology_.cores();
    const Topology::CacheGroup* const home = fills_machine ? &job.loop.tree().group_of(thread) : nullptr;
    for (int i = thread - 1; i < job.workers; i = job.next_spare.fetch_add(1, std::memory_order_relaxed)) {
      if (workers_[i]->offer(offer, cpu, home)) return workers_[i];
    }
    return nullptr;
  }

  const Topology topology_;
  std::string scheduling_;
  std::weak_ptr<ThreadPool> self_;  // empty unless the pool is shared
  std::atomic<int> size_{0};
  std::vector<Worker*> workers_;  // never resized, so that loops can read it while the pool grows
};

namespace {

void run_loop(int threads, int64_t count, Task task) {
  const Caller& self = caller;
  int64_t done = 0;
  while (done < count && (!self.pool || self.pace.is_alone())) task(done++, 0);
  if (done >= count) return;
  const auto rest = [&](int64_t index, int worker) { task(done + index, worker); };
  self.pool->run(threads, count - done, done == 0 ? task : Task(rest));
}

}  // namespace

std::shared_ptr<ThreadPool> thread_pool_for(int threads) {
  if (threads <= 1) return nullptr;
  std::shared_ptr<ThreadPool> pool = ThreadPool::of_this_thread();
  pool->grow(threads - 1);
  return pool;
}

std::shared_ptr<ThreadPool> thread_pool_for(int threads, const Topology& topology) {
  std::shared_ptr<ThreadPool> pool = ThreadPool::unshared(topology);
  pool->grow(threads - 1);
  return pool;
}

void parallel_for(int threads, int64_t count, Task task) {
  threads = static_cast<int>(std::min<int64_t>(threads, count));
  if (threads <= 1) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  LoopRecorder* const recorder = caller.recorder;
  if (!recorder) return run_loop(threads, count, task);

  const LoopRecorder inner_loops;  // keeps them out of the record
  const auto start = std::chrono::steady_clock::now();
  run_loop(threads, count, task);
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  recorder->seconds_ += seconds;
  if (seconds > recorder->longest_seconds_) {
    recorder->longest_seconds_ = seconds;
    recorder->tasks_ = count;
  }
}

BusyPeriod::BusyPeriod(ThreadPool* pool) : outer_(std::exchange(caller.pool, pool)) {
  if (!pool) return;
  caller.pace.begin_run();
  pool->busy_periods.fetch_add(1, std::memory_order_relaxed);
}

BusyPeriod::~BusyPeriod() {
  ThreadPool* const pool = std::exchange(caller.pool, outer_);
  if (!pool) return;
  caller.pace.end_run();
  pool->busy_periods.fetch_sub(1, std::memory_order_relaxed);
}

LoopRecorder::LoopRecorder() : outer_(std::exchange(caller.recorder, this)) {}
LoopRecorder::~LoopRecorder() { caller.recorder = outer_; }

}  // namespace lissom
