#include "runtime/bind/plan_cache.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.h"
#include "runtime/bind/binder.h"
#include "runtime/bind/rebinder.h"

namespace lissom {

PlanCache::~PlanCache() { forget_before(run_ + 1); }

void PlanCache::begin_run() {
  constexpr size_t always_allowed = 256 << 10, allowed_if_useful = 2 << 20, plans_kept = 4;
  const size_t allowed =
      keys_repeat() ? std::max(allowed_if_useful, plans_kept * run_bytes_) : always_allowed;
  while (total_bytes_ > allowed && oldest_run_ < run_) {
    oldest_run_ += (run_ - oldest_run_ + 3) / 4;
    forget_before(oldest_run_);
  }
  ++run_;
  run_bytes_ = 0;
}

Segment& PlanCache::next(Segment* parent, std::string_view key, FunctionRef<SegmentEntry()> entry) {
  Segments& choices = parent ? parent->children : roots_;
  const auto found = std::find_if(choices.rbegin(), choices.rend(),
                                  [&](const auto& choice) { return !choice->stale && choice->key == key; });
  if (!parent) note_first_key(key, found != choices.rend());
  if (found == choices.rend()) {
    provide(choices, parent, key, entry);
  } else {
    (*found)->refittable = false;
    std::swap(*found, choices.back());  // where the next search starts
  }
  Segment& segment = *choices.back();
  segment.last_run = run_;
  run_bytes_ += segment.footprint;
  return segment;
}

void PlanCache::note_first_key(std::string_view key, bool found) {
  if (!found) {
    const uint64_t hash = std::hash<std::string_view>()(key);
    found = std::ranges::count(missed_keys_, hash) > 0;
    std::shift_right(missed_keys_.begin(), missed_keys_.end(), 1);
    missed_keys_[0] = hash;
  }
  repeats_ = static_cast<uint8_t>(repeats_ << 1 | found);
}

bool PlanCache::keys_repeat() const { return std::popcount(repeats_) > 4; }

void PlanCache::provide(Segments& choices, const Segment* parent, std::string_view key,
                        FunctionRef<SegmentEntry()> entry) {
  const uint64_t path = mix(parent ? parent->path : 0, std::hash<std::string_view>()(key));
  const auto lost = std::ranges::find(lost_paths_, path);
  const bool recurs = lost != lost_paths_.end() && keys_repeat();
  if (recurs) *lost = 0;
  // The first key may well be the only one.
  const bool varies =
      !recurs && run_ > resting_until_ && (!choices.empty() || (parent && parent->refittable));

  const auto spare = std::find_if(choices.rbegin(), choices.rend(), [](auto& c) { return c->refittable; });
  if (varies && spare != choices.rend() && refit(**spare, entry())) {
    std::swap(*spare, choices.back());
  } else {
    std::unique_ptr<Segment> bound = bind_segment(graph_, parent, entry(), threads_, varies);
    bound->footprint += key.size();
    total_bytes_ += choices.emplace_back(std::move(bound))->footprint;
  }
  Segment& segment = *choices.back();
  segment.key = key;
  segment.path = path;
  segment.stale = false;
  segment.refittable = segment.record != nullptr;
}

bool PlanCache::refit(Segment& segment, SegmentEntry entry) {
  std::shift_right(lost_paths_.begin(), lost_paths_.end(), 1);
  lost_paths_[0] = segment.path;
  segment.stale = true;
  segment.refittable = false;
  for (const auto& child : segment.children) {
    child->stale = true;
    child->refittable = child->record != nullptr;
  }
  if (rebind(segment, std::move(entry))) {
    if (!segment.suspension) failures_ = 0;
    return true;
  }
  // A decoder fails twice for each prompt: on the way to it, and on the way back to single tokens.
  constexpr uint64_t failures_allowed = 2, longest_rest = 64;
  if (++failures_ > failures_allowed) resting_until_ = run_ + std::min(4 * failures_, longest_rest);
  return false;
}

/// Without recursion, since a plan can be as deep as its graph is long; and without allocation, since a
/// destructor calls it.
void PlanCache::forget_before(uint64_t run) {
  Segment* stack = nullptr;  // it owns those of its segments that are to be forgotten
  const auto push = [&](Segments& list) {
    for (auto& segment : list) {
      segment->next_to_visit = stack;
      stack = segment->last_run < run ? segment.release() : segment.get();
    }
    std::erase(list, nullptr);
  };
  for (push(roots_); stack;) {
    Segment* segment = std::exchange(stack, stack->next_to_visit);
    push(segment->children);
    if (segment->last_run >= run) continue;
    total_bytes_ -= segment->footprint;
    delete segment;
  }
}

}  // namespace lissom
