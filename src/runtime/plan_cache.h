#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/segment.h"

namespace lissom {

/// The segments that earlier runs bound. It holds a few times what one run needs, and forgets first what
/// has gone unused longest.
class PlanCache {
 public:
  PlanCache() = default;
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;
  ~PlanCache();

  /// Starts a walk from the root. Pointers from earlier walks may now dangle.
  void begin_run();

  /// The child of `parent` with this key, or the first segment if `parent` is null. Binds it if need be.
  Segment& next(Segment* parent, std::string_view key, FunctionRef<std::unique_ptr<Segment>()> bind);

 private:
  void forget_before(uint64_t run);

  std::vector<std::unique_ptr<Segment>> roots_;
  uint64_t run_ = 0;
  uint64_t oldest_run_ = 0;
  size_t total_bytes_ = 0;
  size_t run_bytes_ = 0;
};

}  // namespace lissom
