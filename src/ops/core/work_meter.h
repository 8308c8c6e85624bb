#pragma once

#include <cstdint>

#include "ops/core/run.h"

namespace lissom {

/// Lets a loop that is no task of parallel_for be cancelled: it checks once in so much work.
class WorkMeter {
 public:
  explicit WorkMeter(const Run& run) : run_(run) {}

  /// Counts operations of a few nanoseconds each. Throws if the run has been cancelled.
  void add(int64_t operations = 1) {
    if ((left_ -= operations) > 0) return;
    left_ = operations_per_check;
    run_.check_cancelled();
  }

 private:
  static constexpr int64_t operations_per_check = 1 << 16;

  const Run& run_;
  int64_t left_ = operations_per_check;
};

}  // namespace lissom
