#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/bind/rebind_policy.h"
#include "runtime/bind/segment.h"

namespace lissom {

/// The segments that earlier runs bound. Past its policy's budget, it forgets first what has gone unused
/// longest. A segment whose key has not come again may be rebound for a new one.
class PlanCache {
 public:
  PlanCache(const Graph& graph, int threads) : graph_(graph), threads_(threads) {}
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;
  ~PlanCache();

  /// Starts a walk from the root. Pointers from earlier walks may now dangle.
  void begin_run();

  /// The child of `parent` with this key, or the first segment if `parent` is null. Binds it from the
  /// entry if need be.
  Segment& next(Segment* parent, std::string_view key, FunctionRef<SegmentEntry()> entry);

 private:
  using Segments = std::vector<std::unique_ptr<Segment>>;

  /// Makes a segment for a new key the last of the choices.
  void provide(Segments& choices, const Segment* parent, std::string_view key,
               FunctionRef<SegmentEntry()> entry);
  bool try_rebind(Segment& segment, SegmentEntry entry);
  void forget_before(uint64_t run);

  const Graph& graph_;
  int threads_;
  Segments roots_;
  uint64_t run_ = 0;
  uint64_t oldest_run_ = 0;
  size_t total_bytes_ = 0;
  size_t run_bytes_ = 0;
  RebindPolicy policy_;
};

}  // namespace lissom
