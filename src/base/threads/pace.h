// Whether a caller's run is worth waking workers for.
#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace lissom {

/// Waking the workers for a short run that comes after a pause costs more CPU time than the run itself. So
/// such a run starts alone. If it turns out long, the next ones do not wait, and it is tried ever more
/// rarely.
class Pace {
 public:
  void begin_run() {
    const Clock::time_point now = Clock::now();
    starts_alone_ = now - last_end_ > pause && eager_runs_-- <= 0;
    alone_until_ = now + short_run;
  }

  bool is_alone() const { return starts_alone_ && Clock::now() < alone_until_; }

  void end_run() {
    last_end_ = Clock::now();
    if (!std::exchange(starts_alone_, false)) return;
    penalty_ = last_end_ < alone_until_ ? 0 : std::clamp(8 * penalty_, 4, 4096);
    eager_runs_ = penalty_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr auto pause = std::chrono::milliseconds(5), short_run = std::chrono::milliseconds(2);

  Clock::time_point last_end_, alone_until_;
  bool starts_alone_ = false;
  int eager_runs_ = 2;  // the first also bind
  int penalty_ = 0;
};

}  // namespace lissom
