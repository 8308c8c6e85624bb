// The one queue of asynchronous runs.
#pragma once

#include "base/function.h"

namespace lissom::ort {

/// Has another thread, with the caller's CPUs and priority, do the job. Jobs start in order, on at most as
/// many threads as a session has by default, or two. A job must not throw.
void run_in_background(Closure<void()> job);

/// Whether every job has ended.
bool background_is_idle();

}  // namespace lissom::ort
