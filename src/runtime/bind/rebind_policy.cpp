#include "runtime/bind/rebind_policy.h"

#include <algorithm>
#include <bit>

namespace lissom {
namespace {

void remember(std::array<uint64_t, 8>& latest, uint64_t hash) {
  std::shift_right(latest.begin(), latest.end(), 1);
  latest[0] = hash;
}

}  // namespace

void RebindPolicy::note_run(std::optional<uint64_t> missed_key) {
  ++run_;
  const bool repeats = !missed_key || std::ranges::count(missed_keys_, *missed_key) > 0;
  if (missed_key) remember(missed_keys_, *missed_key);
  repeats_ = static_cast<uint8_t>(repeats_ << 1 | repeats);
}

bool RebindPolicy::keys_repeat() const { return std::popcount(repeats_) > 4; }

size_t RebindPolicy::budget(size_t last_run_bytes) const {
  constexpr size_t always_allowed = 256 << 10, allowed_if_useful = 2 << 20, plans_kept = 4;
  return keys_repeat() ? std::max(allowed_if_useful, plans_kept * last_run_bytes) : always_allowed;
}

bool RebindPolicy::should_rebind(uint64_t path) {
  const auto lost = std::ranges::find(lost_paths_, path);
  const bool recurs = lost != lost_paths_.end() && keys_repeat();
  if (recurs) *lost = 0;
  return !recurs && run_ > resting_until_;
}

void RebindPolicy::note_lost(uint64_t path) { remember(lost_paths_, path); }

void RebindPolicy::note_failed_rebind() {
  // A decoder fails twice for each prompt: on the way to it, and on the way back to single tokens.
  constexpr uint64_t failures_allowed = 2, longest_rest = 64;
  if (++failures_ > failures_allowed) resting_until_ = run_ + std::min(4 * failures_, longest_rest);
}

}  // namespace lissom
