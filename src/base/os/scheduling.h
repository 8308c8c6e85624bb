// Where the system runs threads.
#pragma once

#include "base/os/cpu_layout.h"

namespace lissom::os {

/// Asks the system, which on a large machine takes about a millisecond.
CpuLayout cpu_layout();
/// The CPUs that the calling thread, or one that it starts, may use. The list is never empty.
CpuList allowed_cpus();
/// The calling thread's CPU, or -1 if the system does not tell.
int current_cpu();

// These move the calling thread where the system has a way to, and leave it free to move again.
void move_off_cpu(int cpu);
void move_to_cpus(const CpuList& cpus);

}  // namespace lissom::os
