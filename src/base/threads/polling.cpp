#include "base/threads/polling.h"

#include <utility>

#include "base/os/os.h"

namespace lissom {
namespace {

// Asking may wait 5 ms for Python's lock.
constexpr int64_t period_milliseconds = 125;

thread_local Polling* current_polling = nullptr;

}  // namespace

Polling::Polling(bool (*interrupted)())
    : interrupted_(interrupted),
      outer_(std::exchange(current_polling, this)),
      due_(os::coarse_milliseconds() + period_milliseconds) {}

Polling::~Polling() { current_polling = outer_; }

bool Polling::poll() {
  Polling* const self = current_polling;
  if (!self || os::coarse_milliseconds() < self->due_) return false;
  const bool interrupted = self->interrupted_();
  self->due_ = os::coarse_milliseconds() + period_milliseconds;
  return interrupted;
}

}  // namespace lissom
