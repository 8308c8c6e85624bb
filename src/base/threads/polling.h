// Asking the caller, now and then during a long run, whether to go on.
#pragma once

#include <cstdint>

namespace lissom {

/// While it lives, `interrupted` is what poll() asks on this thread.
class Polling {
 public:
  explicit Polling(bool (*interrupted)());
  Polling(const Polling&) = delete;
  Polling& operator=(const Polling&) = delete;
  ~Polling();

  /// Whether to stop. Most calls only look at a clock.
  static bool poll();

 private:
  bool (*interrupted_)();
  Polling* outer_;
  int64_t due_;
};

}  // namespace lissom
