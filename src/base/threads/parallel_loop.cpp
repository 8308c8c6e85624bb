#include "base/threads/parallel_loop.h"

#include <initializer_list>
#include <new>

namespace lissom {

ParallelLoop::ParallelLoop(const ThreadTree& tree, int threads, void* shares, int64_t count, Task task)
    : tree_(tree), threads_(threads), shares_(static_cast<Share*>(shares)), task_(task) {
  const int64_t each = count / threads, longer = count % threads;
  for (int64_t thread = 0, begin = 0; thread < threads; ++thread) {
    const int64_t end = begin + each + (thread < longer);
    new (shares_ + thread) Share{begin, end, {false, false}};
    begin = end;
  }
}

void ParallelLoop::work(int thread) noexcept {
  const FloatMode::Scope as_caller(mode_);
  try {
    drain({0, threads_}, thread);
  } catch (...) {
    if (!failed_.exchange(true)) error_ = std::current_exception();
  }
}

void ParallelLoop::drain(ThreadRange range, int thread) {
  if (range.size() == 1) return drain(shares_[range.begin], thread);
  const int middle = tree_.split(range);
  // Thieves enter a foreign range at different shares, so that they do not queue for one.
  const int entry = range.contains(thread) ? thread : range.begin + thread % range.size();
  for (const bool upper : {entry >= middle, entry < middle}) {
    const ThreadRange part = upper ? ThreadRange{middle, range.end} : ThreadRange{range.begin, middle};
    if (part.size() == 1) {
      drain(shares_[part.begin], thread);  // which needs no flag
      continue;
    }
    std::atomic<bool>& drained = shares_[middle].drained[upper];
    // A thread on the way to its own share reads no cache line of another's.
    if (!part.contains(thread) && drained.load(std::memory_order_relaxed)) continue;
    drain(part, thread);
    if (!drained.load(std::memory_order_relaxed)) drained.store(true, std::memory_order_relaxed);
  }
}

void ParallelLoop::drain(Share& share, int thread) {
  while (share.next.load(std::memory_order_relaxed) < share.end && !failed_.load(std::memory_order_relaxed)) {
    const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
    if (index < share.end) task_(index, thread);
  }
}

}  // namespace lissom
