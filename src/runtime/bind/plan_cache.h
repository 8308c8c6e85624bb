#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/bind/segment.h"

namespace lissom {

/// The segments that earlier runs bound. While the inputs' shapes repeat it holds a few times what one run
/// needs, and otherwise little more than the last plan. It forgets first what has gone unused longest. A
/// segment whose key has not come again may be refitted for a new one.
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

  void note_first_key(std::string_view key, bool found);
  bool keys_repeat() const;
  /// Makes a segment for a new key the last of the choices.
  void provide(Segments& choices, const Segment* parent, std::string_view key,
               FunctionRef<SegmentEntry()> entry);
  bool refit(Segment& segment, SegmentEntry entry);
  void forget_before(uint64_t run);

  const Graph& graph_;
  int threads_;
  Segments roots_;
  uint64_t run_ = 0;
  uint64_t oldest_run_ = 0;
  size_t total_bytes_ = 0;
  size_t run_bytes_ = 0;

  /// The hashes of the last first keys that had no segment.
  std::array<uint64_t, 8> missed_keys_ = {};
  /// A bit for each of the last runs: whether its first key had a segment, or had been missed lately.
  uint8_t repeats_ = 0;

  /// The paths of the segments that were refitted last. One that comes back gets a segment to keep.
  std::array<uint64_t, 8> lost_paths_ = {};
  /// Refitting that keeps failing is tried ever more rarely.
  uint64_t failures_ = 0;
  uint64_t resting_until_ = 0;
};

}  // namespace lissom
