#include "ort/core/background.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <new>
#include <string>
#include <system_error>
#include <thread>

#include "base/os/os.h"
#include "lissom/system.h"

namespace lissom::ort {
namespace {

/// Never destroyed, since its threads may outlive main().
class Background {
 public:
  static Background& instance() {
    static Background* background = [] {
      // A forked child has none of the threads, and must not repeat their jobs.
      os::on_fork(nullptr, nullptr, [] { new (&instance()) Background; });
      os::stay_loaded();
      return new Background;
    }();
    return *background;
  }

  void add(Closure<void()> job) {
    Jobs added;
    added.push_back(std::move(job));
    const std::string scheduling = os::thread_scheduling();
    const int most_threads = std::max(default_thread_count(), 2);
    const std::lock_guard lock(mutex_);
    Queue& queue = queues_[scheduling];
    if (std::ssize(queue.jobs) >= queue.idle && queue.threads < most_threads) start_thread(queue);
    queue.jobs.splice(queue.jobs.end(), added);
    queue.filled.notify_one();
  }

  bool is_idle() {
    const std::lock_guard lock(mutex_);
    return std::ranges::all_of(queues_, [](const auto& entry) {
      return entry.second.jobs.empty() && entry.second.idle == entry.second.threads;
    });
  }

 private:
  using Jobs = std::list<Closure<void()>>;

  struct Queue {
    Jobs jobs;
    std::condition_variable filled;
    int threads = 0;
    int idle = 0;
  };

  void start_thread(Queue& queue) try {
    std::thread([this, &queue] { serve(queue); }).detach();
    ++queue.threads;
    ++queue.idle;
  } catch (const std::system_error&) {
    if (queue.threads == 0) throw;
  }

  void serve(Queue& queue) {
    constexpr auto patience = std::chrono::seconds(5);
    std::unique_lock lock(mutex_);
    while (queue.filled.wait_for(lock, patience, [&] { return !queue.jobs.empty(); })) {
      Jobs taken;
      taken.splice(taken.end(), queue.jobs, queue.jobs.begin());
      --queue.idle;
      lock.unlock();
      taken.front()();
      taken.clear();
      lock.lock();
      ++queue.idle;
    }
    --queue.idle;
    --queue.threads;
  }

  std::mutex mutex_;
  std::map<std::string, Queue> queues_;  // by os::thread_scheduling()
};

}  // namespace

void run_in_background(Closure<void()> job) { Background::instance().add(std::move(job)); }

bool background_is_idle() { return Background::instance().is_idle(); }

}  // namespace lissom::ort
