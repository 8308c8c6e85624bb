// What the library is, and what it found on this machine.
#pragma once

#include <cstddef>
#include <string_view>

namespace lissom {

std::string_view version();

/// The instruction set whose kernels run: "portable", "avx2", "avxvnni", "avx512", "avx512vnni", "neon",
/// "dotprod" or "i8mm". It is the CPU's best, unless the environment variable LISSOM_ISA names another.
std::string_view instruction_set();

/// The threads that a session uses unless told otherwise: one for each physical core in the calling thread's
/// affinity mask, but no more than the container's CPU quota.
int default_thread_count();

/// The bytes now held in tensors, arenas and packed weights, over all sessions.
size_t allocated_bytes();

}  // namespace lissom
