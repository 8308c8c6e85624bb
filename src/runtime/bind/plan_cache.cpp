#include "runtime/bind/plan_cache.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "runtime/bind/binder.h"
#include "runtime/bind/rebinder.h"

namespace lissom {
namespace {

uint64_t hash_of(std::string_view key) { return std::hash<std::string_view>()(key); }

}  // namespace

PlanCache::~PlanCache() { forget_before(run_ + 1); }

void PlanCache::begin_run() {
  const size_t allowed = policy_.budget(run_bytes_);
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
  if (!parent) policy_.note_run(found == choices.rend() ? std::optional(hash_of(key)) : std::nullopt);
  if (found == choices.rend()) {
    provide(choices, parent, key, entry);
  } else {
    (*found)->rebindable = false;
    std::swap(*found, choices.back());  // where the next search starts
  }
  Segment& segment = *choices.back();
  segment.last_run = run_;
  run_bytes_ += segment.footprint;
  return segment;
}

void PlanCache::provide(Segments& choices, const Segment* parent, std::string_view key,
                        FunctionRef<SegmentEntry()> entry) {
  const uint64_t path = mix(parent ? parent->path : 0, hash_of(key));
  // The first key may well be the only one.
  const bool varies = policy_.should_rebind(path) && (!choices.empty() || (parent && parent->rebindable));

  const auto spare = std::find_if(choices.rbegin(), choices.rend(), [](auto& c) { return c->rebindable; });
  if (varies && spare != choices.rend() && try_rebind(**spare, entry())) {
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
  segment.rebindable = segment.record != nullptr;
}

bool PlanCache::try_rebind(Segment& segment, SegmentEntry entry) {
  policy_.note_lost(segment.path);
  segment.stale = true;
  segment.rebindable = false;
  for (const auto& child : segment.children) {
    child->stale = true;
    child->rebindable = child->record != nullptr;
  }
  const bool succeeded = rebind(segment, std::move(entry), threads_);
  if (!succeeded) policy_.note_failed_rebind();
  if (succeeded && !segment.suspension) policy_.note_rebound_plan();
  return succeeded;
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
