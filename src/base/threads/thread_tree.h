// How the threads of one loop are arranged, for waking and for stealing alike.
#pragma once

#include "base/threads/topology.h"

namespace lissom {

/// Threads `begin` to `end - 1` of a loop. The caller is thread 0.
struct ThreadRange {
  int begin;
  int end;

  int size() const { return end - begin; }
  bool contains(int thread) const { return begin <= thread && thread < end; }
};

/// Threads fill the cache groups in order, one to a core, starting with the caller's group. Splitting their
/// range again and again gives a binary tree, in which the threads of each group form one subtree.
class ThreadTree {
 public:
  /// A range is split at most this often on the way to its first thread.
  static constexpr int max_splits = 40;

  ThreadTree(const Topology& topology, int caller_cpu)
      : topology_(topology), first_core_(topology.group_of_cpu(caller_cpu).first_core) {}

  const Topology::CacheGroup& group_of(int thread) const { return topology_.group_of_core(core_of(thread)); }

  /// The first thread of the upper part of a range of two or more.
  int split(ThreadRange range) const {
    if (range.size() == 2) return range.begin + 1;
    const int middle = range.begin + range.size() / 2, core = core_of(middle);
    const Topology::CacheGroup& group = topology_.group_of_core(core);
    const int group_begin = middle - (core - group.first_core), group_end = group_begin + group.cores;
    if (group_begin > range.begin) return group_begin;
    if (group_end < range.end) return group_end;
    // A thread wakes three others sooner by itself than through one of them.
    return range.size() <= 4 ? range.end - 1 : middle;
  }

 private:
  int core_of(int thread) const { return (first_core_ + thread) % topology_.cores(); }

  const Topology& topology_;
  int first_core_;
};

}  // namespace lissom
