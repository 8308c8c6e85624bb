#include "runtime/plan_cache.h"

#include <algorithm>

namespace lissom {

PlanCache::~PlanCache() { forget_before(run_ + 1); }

void PlanCache::begin_run() {
  constexpr size_t always_allowed = size_t{2} << 20;
  constexpr size_t plans_kept = 4;
  while (total_bytes_ > std::max(always_allowed, plans_kept * run_bytes_) && oldest_run_ < run_) {
    oldest_run_ += (run_ - oldest_run_ + 3) / 4;
    forget_before(oldest_run_);
  }
  ++run_;
  run_bytes_ = 0;
}

Segment& PlanCache::next(Segment* parent, std::string_view key,
                         FunctionRef<std::unique_ptr<Segment>()> bind) {
  auto& choices = parent ? parent->children : roots_;
  auto found =
      std::find_if(choices.rbegin(), choices.rend(), [&](const auto& choice) { return choice->key == key; });
  if (found == choices.rend()) {
    std::unique_ptr<Segment> bound = bind();
    bound->key = key;
    bound->footprint += key.size();
    total_bytes_ += choices.emplace_back(std::move(bound))->footprint;
  } else {
    std::swap(*found, choices.back());  // where the next search starts
  }
  Segment& segment = *choices.back();
  segment.last_run = run_;
  run_bytes_ += segment.footprint;
  return segment;
}

/// Without recursion, since a plan can be as deep as its graph is long.
void PlanCache::forget_before(uint64_t run) {
  std::vector<std::unique_ptr<Segment>> forgotten;
  std::vector<std::vector<std::unique_ptr<Segment>>*> lists{&roots_};
  while (!lists.empty()) {
    auto& list = *lists.back();
    lists.pop_back();
    for (auto& segment : list) {
      lists.push_back(&segment->children);
      if (segment->last_run >= run) continue;
      total_bytes_ -= segment->footprint;
      forgotten.push_back(std::move(segment));
    }
    std::erase(list, nullptr);
  }
}

}  // namespace lissom
