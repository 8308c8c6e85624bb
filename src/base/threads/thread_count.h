// How many threads a session gets.
#pragma once

#include <optional>

namespace lissom {

class Topology;

/// One thread for each physical core, within a container's quota of CPUs if there is one.
int default_threads(const Topology& topology, std::optional<double> quota);

/// The most threads that a loop can have: one for each CPU, and on a small machine enough to try out what a
/// large one does. More would never be quicker, and a mistyped count must not exhaust the system.
int most_threads(const Topology& topology);

/// The threads of a session that asks for this many, or with 0 for the default. LISSOM_THREADS caps both.
int granted_threads(int asked);

}  // namespace lissom
