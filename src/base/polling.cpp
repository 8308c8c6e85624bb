#include "base/polling.h"

#include <utility>

namespace lissom {
namespace {

thread_local Polling* current_polling = nullptr;

}  // namespace

Polling::Polling(bool (*interrupted)())
    : interrupted_(interrupted), outer_(std::exchange(current_polling, this)) {}

Polling::~Polling() { current_polling = outer_; }

bool Polling::poll() {
  constexpr uint32_t calls_per_look = 16;  // at the clock
  constexpr auto period = std::chrono::milliseconds(200);
  Polling* const self = current_polling;
  if (!self || ++self->calls_ % calls_per_look != 0) return false;
  const auto now = std::chrono::steady_clock::now();
  if (now < self->due_) return false;
  const bool first_look = self->due_ == std::chrono::steady_clock::time_point();
  self->due_ = now + period;
  return !first_look && self->interrupted_();
}

}  // namespace lissom
