#include "base/threads/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "base/machines.h"
#include "base/new_caller.h"
#include "base/threads/parallel_loop.h"
#include "base/threads/thread_tree.h"

namespace lissom {
namespace {

/// Lets no thread pass until so many have come.
class Meeting {
 public:
  explicit Meeting(int threads) : missing_(threads) {}

  void attend() {
    std::unique_lock lock(mutex_);
    if (--missing_ == 0) complete_.notify_all();
    complete_.wait(lock, [&] { return missing_ <= 0; });
  }

 private:
  int missing_;
  std::mutex mutex_;
  std::condition_variable complete_;
};

/// The counters are plain, so that ThreadSanitizer sees two tasks with one worker, or a result read too soon.
void expect_each_task_once(int threads, int count) {
  std::vector<int> runs(count), by_worker(threads);
  parallel_for(threads, count, [&](int64_t index, int worker) {
    ++runs[index];
    ++by_worker.at(worker);
  });
  EXPECT_EQ(std::ranges::count(runs, 1), count);
}

struct Waking {
  int depth = 0;
  int most_woken = 0;  // by one thread
  int between_groups = 0;
};

void follow_waking(const ThreadTree& tree, ThreadRange range, int depth, Waking& waking) {
  waking.depth = std::max(waking.depth, depth);
  for (int woken = 1; range.size() > 1; ++woken) {
    const int middle = tree.split(range);
    ASSERT_TRUE(range.begin < middle && middle < range.end);
    waking.most_woken = std::max(waking.most_woken, woken);
    waking.between_groups += &tree.group_of(middle) != &tree.group_of(range.begin);
    follow_waking(tree, {middle, range.end}, depth + 1, waking);
    range.end = middle;
  }
}

TEST(ThreadTree, EntersEachGroupOnceInFewSteps) {
  for (const int group_size : {1, 6, 8, 60, 384}) {
    const Topology topology = plain_machine(384, group_size);
    for (const int threads : {2, 7, 64, 100, 384}) {
      Waking waking;
      follow_waking({topology, 0}, {0, threads}, 0, waking);
      EXPECT_EQ(waking.between_groups, (threads - 1) / group_size);
      EXPECT_LE(waking.depth, 9);
      EXPECT_LE(waking.most_woken, 10);
    }
  }
}

TEST(ThreadTree, StartsInTheCallersGroup) {
  const Topology topology = plain_machine(20, 8);
  const ThreadTree tree(topology, 17);
  EXPECT_EQ(tree.group_of(3).first_core, 16);
  EXPECT_EQ(tree.group_of(4).first_core, 0);
  EXPECT_EQ(tree.group_of(19).first_core, 8);
  EXPECT_EQ(tree.split({0, 12}), 4);
}

TEST(ParallelLoop, AThreadStealsInItsGroupFirst) {
  const Topology topology = plain_machine(96, 6);
  std::vector<ParallelLoop::Share> shares(96);
  for (const int thread : {0, 5, 50, 95}) {
    std::vector<int64_t> owners;
    const auto task = [&](int64_t index, int) { owners.push_back(index / 2); };
    ParallelLoop({topology, 0}, 96, shares.data(), 2 * 96, task).work(thread);
    ASSERT_EQ(std::ssize(owners), 2 * 96);
    EXPECT_EQ(owners[1], thread);
    for (int i = 0; i < 2 * 6; ++i) EXPECT_EQ(owners[i] / 6, thread / 6);
  }
}

TEST(ParallelLoop, AThreadSkipsWhatOthersHaveDrained) {
  const Topology topology = plain_machine(128, 8);
  std::vector<ParallelLoop::Share> shares(128);
  int runs = 0;
  const auto task = [&](int64_t, int) { ++runs; };
  ParallelLoop loop({topology, 0}, 128, shares.data(), 128, task);
  loop.work(0);
  // With a task put back into every share, the tasks that run count the shares that are looked at.
  for (ParallelLoop::Share& share : shares) share.next = share.end - 1;
  runs = 0;
  loop.work(77);
  EXPECT_LE(runs, 4);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  const std::shared_ptr<ThreadPool> pool = thread_pool_for(128);
  as_new_caller(pool.get(), [] {
    for (const int threads : {1, 2, 3, 65, 128, 5000}) {
      for (const int count : {0, 1, 2, 127, 1000}) expect_each_task_once(threads, count);
    }
  });
}

TEST(ThreadPool, BringsAllItsThreadsToOneLoop) {
  const std::shared_ptr<ThreadPool> pool = thread_pool_for(130, plain_machine(130, 8));
  as_new_caller(pool.get(), [] {
    for (int round = 0; round < 2; ++round) {
      Meeting meeting(130);
      parallel_for(130, 130, [&](int64_t index, int worker) {
        EXPECT_EQ(index, worker);
        meeting.attend();
      });
    }
  });
}

TEST(ThreadPool, GivesIdleWorkersToOtherCallersAndInnerLoops) {
  const std::shared_ptr<ThreadPool> pool = thread_pool_for(11, plain_machine(12, 4));
  Meeting meeting(2 * 2 * 3);
  const auto call = [&] {
    as_new_caller(pool.get(), [&] {
      parallel_for(2, 2, [&](int64_t, int) { parallel_for(3, 3, [&](int64_t, int) { meeting.attend(); }); });
    });
  };
  std::thread other(call);
  call();
  other.join();
}

TEST(ThreadPool, ServesManyCallersWithTooFewWorkers) {
  const std::shared_ptr<ThreadPool> pool = thread_pool_for(24);
  std::vector<std::thread> callers;
  for (const int threads : {2, 5, 17, 24}) {
    callers.emplace_back([&pool, threads] {
      const BusyPeriod busy(pool.get());
      for (int round = 0; round < 20; ++round)
        parallel_for(threads, 6, [&](int64_t, int) { expect_each_task_once(threads, 50); });
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(ThreadPool, RethrowsAWorkersExceptionAndGoesOn) {
  const std::shared_ptr<ThreadPool> pool = thread_pool_for(70);
  as_new_caller(pool.get(), [] {
    Meeting meeting(70);
    const auto task = [&](int64_t, int worker) {
      meeting.attend();
      if (worker >= 60) throw std::runtime_error("failed");
    };
    EXPECT_THROW(parallel_for(70, 70, task), std::runtime_error);
    expect_each_task_once(70, 500);
  });
}

TEST(LoopRecorder, SeesOnlyOutermostLoopsOfSeveralThreads) {
  const auto nothing = [](int64_t, int) {};
  const LoopRecorder recorder;
  parallel_for(1, 9, nothing);
  parallel_for(4, 1, nothing);
  EXPECT_EQ(recorder.tasks(), 1);
  EXPECT_EQ(recorder.seconds(), 0);
  parallel_for(1, 1,
               [&](int64_t, int) { parallel_for(2, 5, [&](int64_t, int) { parallel_for(2, 7, nothing); }); });
  EXPECT_EQ(recorder.tasks(), 5);
}

}  // namespace
}  // namespace lissom
