#pragma once

#include "kernels/reduce/top_k.h"
#include "ops/core/run.h"

namespace lissom {

/// The best or worst k of `count` scores, in order. Of equal ones, the earlier comes first.
class Ranking {
 public:
  Ranking(const Run& run, const float* scores, int64_t count, int64_t k, bool best_first = true)
      : memory_(ElementType::u8, {ranking_size(count, k), sizeof(Ranked)}) {
    top_k(static_cast<Ranked*>(memory_.data()), scores, ElementType::f32, count, k, best_first,
          [&](int64_t) { run.check_cancelled(); });
  }

  /// The index of the score in that place.
  int64_t operator[](int64_t place) const { return static_cast<const Ranked*>(memory_.data())[place].index; }

 private:
  Tensor memory_;
};

}  // namespace lissom
