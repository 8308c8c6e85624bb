// The tasks of one call of parallel_for, and the order in which threads take them.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>

#include "base/threads/float_mode.h"
#include "base/threads/thread_pool.h"
#include "base/threads/thread_tree.h"

namespace lissom {

class ParallelLoop {
 public:
  /// The contiguous tasks that one thread starts on. Each share has a cache line to itself.
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
    /// For the range that is split at this thread: whether its lower and its upper part are out of tasks.
    std::atomic<bool> drained[2];
  };

  /// `shares` is uninitialised room for one to each thread.
  ParallelLoop(const ThreadTree& tree, int threads, void* shares, int64_t count, Task task);

  const ThreadTree& tree() const { return tree_; }

  /// Runs tasks until none is left, in the FloatMode of the loop's maker. A thread takes its own share first,
  /// and then climbs the tree: it steals in its cache group before any other, and skips drained subtrees.
  void work(int thread) noexcept;

  /// Throws the first exception of a task, if there was one. All threads must have returned from work().
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void drain(ThreadRange range, int thread);
  void drain(Share& share, int thread);

  ThreadTree tree_;
  int threads_;
  Share* shares_;
  Task task_;
  FloatMode mode_ = FloatMode::current();
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

}  // namespace lissom
