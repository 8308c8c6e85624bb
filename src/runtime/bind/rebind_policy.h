// When a plan is kept, and when it is rebound to a new shape. These heuristics affect only time and memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace lissom {

/// A key is the hash of what picks a segment among its siblings, and a path that of all keys from the root.
class RebindPolicy {
 public:
  /// Call it once for each run, with its first key if that has no segment yet.
  void note_run(std::optional<uint64_t> missed_key);

  /// How many bytes of plans to keep, given how many the last run used.
  size_t budget(size_t last_run_bytes) const;

  /// For a path without a segment, at a place where shapes have varied: whether to rebind a segment to it,
  /// or failing that to bind one that can be rebound. If not, it gets a segment to keep.
  bool should_rebind(uint64_t path);
  /// A segment of this path is about to be rebound.
  void note_lost(uint64_t path);
  void note_failed_rebind();
  /// The last segment of a plan has been rebound.
  void note_rebound_plan() { failures_ = 0; }

 private:
  bool keys_repeat() const;

  uint64_t run_ = 0;
  /// The last first keys that had no segment.
  std::array<uint64_t, 8> missed_keys_ = {};
  /// A bit for each of the last runs: whether its first key had a segment, or had been missed lately.
  uint8_t repeats_ = 0;
  /// The paths of the segments that were rebound last. One that comes back gets a segment to keep.
  std::array<uint64_t, 8> lost_paths_ = {};
  /// Rebinding that keeps failing is tried ever more rarely.
  uint64_t failures_ = 0;
  uint64_t resting_until_ = 0;
};

}  // namespace lissom
